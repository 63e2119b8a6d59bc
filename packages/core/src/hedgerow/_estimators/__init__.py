"""The scikit-learn estimators, and what they share with the command line.

`recipe`, `launching`, `holding_out` and `evaluating` do without scikit-learn, which takes longer to
import than most fits take.
"""

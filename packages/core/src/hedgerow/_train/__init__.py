"""Training, for boosting and forests. `training.py` has the steps of a fit, in order."""

"""Exporting models to other libraries, and taking in their models and settings.

Call it through `hedgerow.export`, `from_lightgbm`, `from_xgboost`, `translate` and `mlflow`. This
module imports nothing, since every program that looks for plugins loads it.
"""

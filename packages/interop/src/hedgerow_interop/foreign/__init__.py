"""LightGBM's and XGBoost's names, and what to write for each in Hedgerow."""

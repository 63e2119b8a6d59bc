"""Reading and writing XGBoost's model format."""

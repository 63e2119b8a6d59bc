"""The flavour behind `hedgerow.mlflow`. MLflow itself is imported only when it is needed."""

"""Boosting: from a data set and parameters, through its rounds, to a model."""

"""An estimator's parameters: checked, matched with the data, and resolved into a config."""

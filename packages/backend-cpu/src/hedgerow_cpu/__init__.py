"""The CPU back end of Hedgerow. It is found as a plugin and has no public names."""

"""The entry point, which registers the readers of data files."""

"""Reading data files, and the `hedgerow` command."""

"""The `hedgerow` command."""

import gc
from importlib import import_module


def main() -> None:
    """Run the command line."""
    # Importing makes a great many objects and no garbage, and the collector would look at them all.
    gc.set_threshold(100_000)
    import_module("hedgerow")  # It chooses PyArrow's allocator, so it must come before PyArrow.
    try:
        import_module("hedgerow_io.cli.commands").cli(prog_name="hedgerow")
    finally:
        gc.freeze()  # Or it would do so once more on the way out.

"""The `hedgerow` command."""

from importlib import import_module


def main() -> None:
    """Run the command line."""
    import_module("hedgerow")  # It chooses PyArrow's allocator, so it must come before PyArrow.
    import_module("hedgerow_io.cli.commands").cli(prog_name="hedgerow")

"""The `hedgerow` command."""

from hedgerow._memory import keep_arrow_from_taking_the_limit


def main() -> None:
    """Run the command line."""
    keep_arrow_from_taking_the_limit()
    from hedgerow_io.cli.commands import cli

    cli(prog_name="hedgerow")

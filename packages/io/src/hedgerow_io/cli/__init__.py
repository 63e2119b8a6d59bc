"""The `hedgerow` command."""

import os
from contextlib import suppress


def main() -> None:
    """Run the command line."""
    if _has_memory_limit():
        # PyArrow's own allocator reserves a gibibyte at once, all of which counts against the
        # limit. PyArrow reads this variable when it is imported.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    from hedgerow_io.cli.commands import cli

    cli(prog_name="hedgerow")


def _has_memory_limit() -> bool:
    """Return whether ``ulimit -d`` or ``ulimit -v`` is set. Windows has neither."""
    with suppress(ImportError):
        import resource

        kinds = resource.RLIMIT_DATA, resource.RLIMIT_AS
        return any(resource.getrlimit(kind)[0] != resource.RLIM_INFINITY for kind in kinds)
    return False

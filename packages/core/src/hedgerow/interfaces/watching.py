"""Whether a person is there to read notices and progress bars."""

import sys


def is_watched() -> bool:
    """Return whether standard error is shown on a terminal or in a notebook."""
    is_notebook = type(sys.stderr).__module__.startswith("ipykernel.")
    return is_notebook or (sys.stderr is not None and sys.stderr.isatty())

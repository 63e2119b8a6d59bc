"""Makes `python -m hedgerow` the same as the `hedgerow` command."""

import sys
from importlib import import_module

from hedgerow._companions import companion, how_to_install

if __name__ == "__main__":
    if companion("hedgerow_io") is None:
        sys.exit(f"Error: {how_to_install('hedgerow_io', 'The command line')}")
    import_module("hedgerow_io.cli").main()

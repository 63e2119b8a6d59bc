"""Makes `python -m hedgerow` the same as the `hedgerow` command."""

from hedgerow._cli import main

if __name__ == "__main__":
    main()

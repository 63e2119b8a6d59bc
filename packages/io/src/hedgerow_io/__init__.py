"""Hedgerow's readers of data files, and its command line."""

from typing import Any

__all__ = ["Files"]


class Files:
    """Data files with options on how to read them, for `Dataset.scan` and `predict_batches`.

    `path` is a file, folder, pattern or URL, or a list of them. The options are the command line's:
    `format`, `encoding`, `separator`, `skip`, `skip_footer`, `no_header`, `names`, `missing`,
    `decimal`, `date_order`, `spellings`, `shift_index` and `numeric`.
    """

    def __init__(self, path: Any, **options: Any) -> None:
        self.path, self.options = path, options

"""Telling from its first bytes what a file is, if it was given to the wrong reader."""

import re
from typing import Final

#: So many bytes are enough to tell.
TELLING_BYTES: Final = 256

#: What an editor may put before a text.
_LEAD: Final = rb"(\xef\xbb\xbf)?\s*"

#: Each library's own files, and the advice to whoever gave one to another library's reader.
_MODELS: Final = {
    "Hedgerow": (rb"PK\x03\x04", "it is a zip file. Read a Hedgerow model with hedgerow.load"),
    "LightGBM": (
        _LEAD + rb"tree\s+version=",
        "it is a LightGBM model. Read it with hedgerow.from_lightgbm",
    ),
    "XGBoost": (
        _LEAD + rb'\{\s*"learner"|\{[LlIiU]\0*\x07learner',
        "it is an XGBoost model. Read it with hedgerow.from_xgboost",
    ),
}

#: Files that no function of ours reads.
_OTHERS: Final = {
    rb"\s*\Z": "it is empty",
    rb"\x80[\x02-\x05]": (
        "it is a pickle. If you trust it, load it in Python, and write the model with its own "
        "save_model or save"
    ),
    rb"\x1f\x8b": "it is compressed with gzip",
    rb"\xff\xfe|\xfe\xff": "it is text in UTF-16. Save it again as UTF-8",
    rb"CBM1": "it is a CatBoost model, which Hedgerow cannot import",
    rb"booster\[|0:|\s*\[": (
        "it looks like XGBoost's dump_model, which lacks parts. Use save_model, and "
        "hedgerow.from_xgboost"
    ),
    _LEAD + rb'\{\s*"name"\s*:\s*"tree"': (
        "it looks like LightGBM's dump_model. Use save_model, and hedgerow.from_lightgbm"
    ),
}


def refuse_other_files(start: bytes, library: str) -> None:
    """Raise `ValueError` if a file with these first bytes is known not to be the library's."""
    others = dict(_MODELS[name] for name in _MODELS if name != library) | _OTHERS
    for pattern, what in others.items():
        if re.match(pattern, start):
            raise ValueError(what)

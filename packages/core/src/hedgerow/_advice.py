"""Errors that answer LightGBM's and XGBoost's names with what to write in their place."""

from hedgerow._params.foreign import (
    advice_on_attribute,
    advice_on_setting,
    advising,
    check_settings,
    check_values,
    own_spelling,
    refuse_name,
)

__all__ = [
    "advice_on_attribute",
    "advice_on_setting",
    "advising",
    "check_settings",
    "check_values",
    "own_spelling",
    "refuse_name",
]

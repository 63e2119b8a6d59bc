"""Errors that answer LightGBM's and XGBoost's names with what to write in their place."""

from hedgerow._params.foreign import advice_on_attribute, advising, check_settings, refuse_name

__all__ = ["advice_on_attribute", "advising", "check_settings", "refuse_name"]

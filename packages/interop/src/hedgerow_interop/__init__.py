"""Exporting models to other libraries, and taking in their models and settings.

Call it through `hedgerow.export`, `hedgerow.from_xgboost` and `hedgerow.translate`. This module
imports nothing, since every program that looks for plugins loads it.
"""

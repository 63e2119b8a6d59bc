"""Bringing the header of an older model file up to date, so that no other code need know of it."""

from typing import Any

from .parameters import ESTIMATOR_KINDS, default_parameters


def migrated(header: dict[str, Any]) -> dict[str, Any]:
    """Return a file's header with the entries and parameters that were added since it was saved."""
    estimator = header["estimator"]
    if estimator not in ESTIMATOR_KINDS:
        raise ValueError(f"it holds a {estimator}, unknown to this release")
    # No earlier format has derived features, and neither should a fit with its parameters.
    absent = {"derived_features": None} if header["format_version"] < 3 else {}
    return {
        "aggregation": ESTIMATOR_KINDS[estimator].aggregation,
        **header,
        "parameters": default_parameters(estimator) | absent | header["parameters"],
    }

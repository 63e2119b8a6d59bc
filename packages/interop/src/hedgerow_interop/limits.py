"""Limits on the sizes that a few bytes of an imported file can declare, which take memory."""

from typing import Final

_MOST_FEATURES: Final = 2**24
_MOST_BITSET_BITS: Final = 2**32


def check_features(count: int) -> None:
    """Raise if a model has too many features to import."""
    if count > _MOST_FEATURES:
        raise NotImplementedError(f"{count:,} features, over the limit of {_MOST_FEATURES:,}")


def check_bitsets(n_bits: int) -> None:
    """Raise if a bit for each category at each split would take too much memory."""
    if n_bits > _MOST_BITSET_BITS:
        raise NotImplementedError(f"categorical splits of over {_MOST_BITSET_BITS >> 23} MiB")

"""What a fit notes of its training rows: their counts by bin, and any doubtful columns."""

from .predictions import boosted_moments, forest_moments
from .step import with_category_suspects, with_profile

__all__ = ["boosted_moments", "forest_moments", "with_category_suspects", "with_profile"]

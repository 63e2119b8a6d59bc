"""Random forests: what they give the one grower, and what they make of its trees."""

"""Training: cuts, the one grower and the boosting loop, on any back end and collective."""

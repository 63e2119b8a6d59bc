"""`Dataset`: a table's schema, cuts and bins, its labels and weights, and subsets of its rows."""

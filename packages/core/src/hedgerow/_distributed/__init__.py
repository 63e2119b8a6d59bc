"""The ranks of a fit: how they start, what they must agree on, and how they share the table."""

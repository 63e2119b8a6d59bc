"""The ranks of a fit: how they share the table, run on threads, and score a model."""

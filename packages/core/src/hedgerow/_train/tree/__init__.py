"""Growing one tree, and taking binned rows down trees that are already grown."""

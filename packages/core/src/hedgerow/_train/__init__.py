"""Training: one tree, boosting, forests, and the pilots that choose the settings."""

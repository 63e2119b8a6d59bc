"""Reading LightGBM's text files, with no need of LightGBM."""

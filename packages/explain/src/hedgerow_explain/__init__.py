"""Understanding a fitted model: SHAP values, a summary, plots and a table of the trees."""

from .describing import describe
from .plots import plot_importances, plot_learning_curves
from .shap import shap_values
from .table import trees_table
from .tree_plot import plot_tree

__all__ = [
    "describe",
    "plot_importances",
    "plot_learning_curves",
    "plot_tree",
    "shap_values",
    "trees_table",
]

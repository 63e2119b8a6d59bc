"""Ridge regression by conjugate gradients, with the same result on any machine.

Whatever goes into a sum is first rounded to a whole number. A float64 then holds every partial sum
exactly, so neither a library's order nor a fused multiply-add can change the result.
"""

from collections.abc import Iterator
from typing import Any, Final, NamedTuple

import numpy as np

from hedgerow.interfaces import Floats
from hedgerow.interfaces.formulas import fixed_scale

#: This leaves room for the sum of 2**27 terms, which is more than a sample has tokens.
_BITS: Final = 26


def whole(values: Floats) -> tuple[Floats, Floats]:
    """Return each column rounded to whole numbers, and the value of its unit."""
    # Across a few long columns, NumPy finds a maximum far sooner in the transpose.
    scales = fixed_scale(abs(values).T.copy().max(axis=1, initial=0.0), _BITS)
    return np.rint(values * scales), 1 / scales


def exact_totals(values: Floats) -> Floats:
    """Return the sum of each column."""
    rounded, units = whole(values)
    return np.asarray(np.einsum("ij->j", rounded) * units)


class Design(NamedTuple):
    """The (rows, tokens) matrix ``row_scales * (parts @ tokens) * token_scales``.

    A part is a distinct word or a pair. The two factors are sparse counts, and much smaller than
    their product, since a word's runs of letters are listed only once.
    """

    row_scales: Floats  #: (rows, 1)
    parts: Any
    tokens: Any
    token_scales: Floats  #: (tokens, 1)

    def times(self, weights: Floats) -> Floats:
        rounded, units = whole(weights * self.token_scales)
        return np.asarray(self.parts @ (self.tokens @ rounded) * units * self.row_scales)

    def transpose_times(self, residuals: Floats) -> Floats:
        rounded, units = whole(residuals * self.row_scales)
        return np.asarray(self.tokens.T @ (self.parts.T @ rounded) * units * self.token_scales)


def ridge_path(
    design: Design, labels: Floats, weights: Floats, penalty: float
) -> Iterator[tuple[Floats, Floats]]:
    """Yield ever closer (tokens, fits) coefficients, with their (rows, fits) predictions.

    Each column of the `labels` and the rows' `weights` is a fit of its own.
    """
    gradient = design.transpose_times(labels * weights)
    direction, size = gradient, exact_totals(gradient * gradient)
    coefficients, predictions = np.zeros(gradient.shape), np.zeros(labels.shape)
    while True:
        moves = design.times(direction)
        change = design.transpose_times(moves * weights) + penalty * direction
        step = _ratio(size, exact_totals(direction * change))
        coefficients, predictions = coefficients + step * direction, predictions + step * moves
        yield coefficients, predictions
        gradient = gradient - step * change
        before, size = size, exact_totals(gradient * gradient)
        direction = gradient + _ratio(size, before) * direction


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.where(below > 0, above / np.where(below > 0, below, 1.0), 0.0)

"""Rules that the core applies to arrays, and that a back end may compile for single numbers.

To compile them, replace `choose`, `clamp` and `exponent_of`, which are NumPy's here.
"""

from typing import Any, Final

import numpy as np

#: Gradients below this share of the largest keep three bits or fewer out of sixteen.
COARSE: Final = 2.0**-12

#: A whole weight leaves this many bits of a sum free, so that it can be multiplied by a bin count.
SPARE_WEIGHT_BITS: Final = 17

choose: Any = np.where
clamp: Any = np.clip


def exponent_of(values: Any) -> Any:
    return np.frexp(values)[1]


def fixed_scale(magnitude: Any, bits: int) -> Any:
    """Return the power of two that brings a finite magnitude just under ``2**bits``."""
    # The floor keeps the scale of a vanishing magnitude finite.
    return np.ldexp(1.0, bits - clamp(exponent_of(magnitude), -900, 1024))


def needs_32_bits(n_nonzero: Any, n_coarse: Any) -> Any:
    """Return whether 16 bits are too few for a lane, from the counts of `count_small`."""
    return 2 * n_coarse > n_nonzero


def newton_step(gradient: Any, hessian: Any, reg_lambda: float, reg_alpha: Any) -> Any:
    """Return the regularised Newton step of a leaf, or zero where it has no curvature."""
    curvature = hessian + reg_lambda
    shrunk = gradient - clamp(gradient, -reg_alpha, reg_alpha)
    return -shrunk / choose(curvature > 0, curvature, np.inf)


def child_limits(low: Any, high: Any, sign: Any, left: Any, right: Any, both: Any) -> Any:
    """Return the left child's least and greatest step, then the right one's, for a monotone sign.

    They meet halfway between the children's steps or, if those are out of order, at the parent's.
    """
    left, right, both = clamp(left, low, high), clamp(right, low, high), clamp(both, low, high)
    middle = choose((right - left) * sign < 0, both, (left + right) / 2)
    return (
        choose(sign < 0, middle, low),
        choose(sign > 0, middle, high),
        choose(sign > 0, middle, low),
        choose(sign < 0, middle, high),
    )


def mean_step(left: Any, right: Any, left_cover: Any, right_cover: Any) -> Any:
    """Return a split's step, which is the mean of its children's by their covers."""
    share = left_cover / (left_cover + right_cover)
    return share * left + (1 - share) * right


def quantile_places(weight: Any, level: Any) -> tuple[Any, Any]:
    """Return the two places, from 1 to a whole `weight`, whose values' mean is a quantile."""
    wanted = weight * level
    low, high = np.int64(np.ceil(wanted)), np.int64(np.floor(wanted) + 1)
    return clamp(low, 1, weight), clamp(high, 1, weight)


def tweedie_terms(label: Any, margin: Any, falling: Any, rising: Any, exp: Any) -> tuple[Any, Any]:
    """Return the gradient and Hessian of a Tweedie deviance, given 1 and 2 less its power."""
    pull, push = label * exp(margin * falling), exp(margin * rising)
    return push - pull, push * rising - pull * falling


def huber_terms(label: Any, margin: Any, slope: Any, factor: Any, sqrt: Any) -> tuple[Any, Any]:
    """Return `factor` times the pseudo-Huber gradient, and the Hessian of the parabola above."""
    error = margin - label
    ratio = error / slope
    hessian = factor / sqrt(1.0 + ratio * ratio)
    return error * hessian, hessian


def pinball_terms(label: Any, margin: Any, above: Any, below: Any, where: Any) -> tuple[Any, Any]:
    """Return the slope of a loss that is straight `above` and `below` the label, and Hessian 1."""
    return where(margin > label, above, where(margin < label, below, 0.0)), 1.0


def faded_lambda(reg_lambda: float, hessian: float, first_hessian: float) -> float:
    """Return `reg_lambda`, shrunk as the Hessians have since the first round."""
    return reg_lambda * hessian / first_hessian


def caution(n_categories: Any, full_caution: Any) -> Any:
    """Return the share of the category cost that a feature pays: fewer categories overfit less."""
    return n_categories / choose(n_categories < full_caution, full_caution, n_categories)


def smoothing_share(share: Any) -> Any:
    """Return the share of `cat_smooth` and `min_cat_weight` that applies, given the `caution`.

    It is zero up to a caution of a quarter, and rises evenly to one from there.
    """
    return clamp((4.0 * share - 1.0) / 3.0, 0.0, 1.0)


def noise_gain(squares: Any, hessian: Any) -> Any:
    """Return the mean gain of a random split for one output, from its sums over all rows."""
    return squares / choose(hessian > 0, hessian, np.inf)


def allow_interactions(groups: Any, path: Any, allowed: Any) -> None:
    """Flag the features on a node's `path`, and those of each group that holds them all.

    A feature that is in no group may be the root's, unless the first group is empty.
    """
    allowed[:] = len(path) == 0 and groups[0].any()
    for group in groups:
        holds_path = True
        for feature in path:
            holds_path &= group[feature]
        if holds_path:
            np.logical_or(allowed, group, allowed)
    for feature in path:
        allowed[feature] = True


def pair_terms(
    strength: Any, other_strength: Any, gap: Any, fall: Any, rise: Any, weight: Any
) -> tuple[Any, Any]:
    """Return a row's gradient and Hessian from the logistic loss of its pair with another row.

    Strengths are exponentials of scores, and `gap` is the row's gain less the other's. A swap
    changes the measure by `fall`, and by `rise` as well if the other row is the better.
    """
    is_worse = choose(gap < 0, 1.0, 0.0)
    size = clamp(abs(gap), 0.0, 1.0) * (fall + is_worse * rise) * weight
    beaten = other_strength / (strength + other_strength)
    return size * (is_worse - beaten), size * (beaten * (1.0 - beaten))


def damped_sum(pull: Any, log_of_one_more: Any) -> Any:
    """Return the factor that keeps a query from drowning others. Its gradients total `pull`."""
    return choose(pull > 2.0**-20, log_of_one_more / (pull + 2.0**-60), 1.0) * 1.4426950408889634

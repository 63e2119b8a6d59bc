"""Extremely randomised splits: one random split for each feature, and the best of those."""

import numpy as np

from hedgerow.interfaces import (
    RELATIVE_GAIN_FLOOR,
    Flags,
    Floats,
    Histograms,
    Plugin,
    SplitCandidates,
    SplitEvaluator,
    SplitSearch,
    Sums,
    Words,
    hookimpl,
)
from hedgerow.interfaces.formulas import caution, smoothing_share
from hedgerow.interfaces.numerics import draw, ordered_sum

#: Lower counters under a node's key are for Hedgerow's own draws.
OUR_COUNTER = 1000


@hookimpl
def hedgerow_split_evaluators() -> list[Plugin[type[SplitEvaluator]]]:
    return [Plugin("extra-trees", ExtraTrees, interface_version=2)]


class ExtraTrees(SplitEvaluator):
    """Random draws depend only on the node and the feature, so every layout gives one model."""

    def evaluate(self, histograms: Histograms, search: SplitSearch) -> SplitCandidates:
        bins, sums, best = histograms.bins, histograms.to_array(), search.no_splits()
        for position, feature in enumerate(bins.features):
            nodes = np.arange(len(sums))
            nodes = nodes if search.allowed is None else nodes[search.allowed[:, feature]]
            start, stop = bins.offsets[position : position + 2]
            values = sums[nodes, start : stop - bins.has_missing[position]]
            own = search.take(nodes)
            split = _random_split(own, feature, values, bins.categorical[position])
            best.records[nodes] = SplitCandidates.best_of([best.take(nodes), split]).records
        return best


def _random_split(
    search: SplitSearch, feature: int, values: Sums, categorical: bool
) -> SplitCandidates:
    """Draw one split for each node. `values` is (nodes, bins, lanes), without the missing bin."""
    split, keys = search.no_splits(), draw(draw(search.keys, OUR_COUNTER), feature)
    filled, cost = np.asarray(values.any(axis=2)), np.zeros(len(keys))
    if categorical:
        left = _random_categories(search, keys, values)
        padded = np.pad(left, ((0, 0), (0, 64 * search.category_words - left.shape[1])))
        split.categories[:] = np.packbits(padded, axis=1, bitorder="little").view("<u8")
        if left.shape[1] > search.rules.max_cat_to_onehot:
            share = caution(left.shape[1], search.rules.full_caution)
            cost += search.category_cost * share * left.sum(axis=1)
    else:
        first, last = filled.argmax(axis=1), filled.shape[1] - 1 - filled[:, ::-1].argmax(axis=1)
        split.bin[:] = first + _below(last - first, keys)
        left = np.arange(filled.shape[1]) <= split.bin[:, None]

    present, missing = (values * left[..., None]).sum(axis=1), search.totals - values.sum(axis=1)
    gains = [_gain(search, feature, sums) - cost for sums in (present, present + missing)]
    # With none to learn from, missing values follow the heavier child.
    heavier = _weight(search, present) > _weight(search, search.totals - present)
    split.missing_left[:] = np.where(missing.any(axis=1), gains[1] > gains[0], heavier)
    split.left_sums[:] = present + missing * split.missing_left[:, None]
    split.feature[:], split.gain[:] = feature, np.maximum(*gains)
    split.records[split.gain <= search.rules.min_gain] = 0
    return split


def _random_categories(search: SplitSearch, keys: Words, values: Sums) -> Flags:
    rules, n_categories, eligible = search.rules, values.shape[1], values.any(axis=2)
    most = 1
    if n_categories > rules.max_cat_to_onehot:
        share = smoothing_share(caution(n_categories, rules.full_caution))
        eligible &= _weight(search, values) >= rules.min_cat_weight * share
        most = rules.max_cat_threshold
    count = 1 + _below(np.minimum(eligible.sum(axis=1) - 1, most), keys)
    shuffled = np.lexsort((draw(keys[:, None], np.arange(n_categories)), ~eligible))
    return np.asarray(eligible & (shuffled.argsort(axis=1) < count[:, None]))


def _below(limits: Sums, keys: Words) -> Sums:
    """Draw a whole number from zero up to each limit, or return zero if that is not positive."""
    return (keys % np.maximum(limits, 1).astype(np.uint64)).astype(np.int64)


def _gain(search: SplitSearch, feature: int, left: Sums) -> Floats:
    """Return twice the fall in loss, or zero where the rules forbid the split."""
    rules, right, steps, scores = search.rules, search.totals - left, [], []
    low, high = (-np.inf, np.inf) if search.bounds is None else search.bounds.swapaxes(0, 1)
    for sums in (left, right, search.totals):
        lanes, alpha = sums * search.units, rules.reg_alpha
        gradient = lanes[:, : rules.n_outputs]
        curvature = lanes[:, rules.hessian_lanes] + rules.reg_lambda
        pull = np.clip(gradient, -alpha, alpha) - gradient
        step = np.clip(pull / np.where(curvature > 0, curvature, np.inf), low, high)
        steps.append(step)
        scores.append(-step * (2 * gradient + curvature * step) - 2 * alpha * np.abs(step))
    signs = 0 if rules.monotone is None else rules.monotone[feature]
    children = np.where((steps[1] - steps[0]) * signs < 0, scores[2], scores[0] + scores[1])
    gain = ordered_sum(children - scores[2])
    lighter = np.minimum(_weight(search, left), _weight(search, right))
    valid = (lighter > 0) & (lighter >= rules.min_child_weight)
    if rules.min_child_rows:
        valid &= np.minimum(left[:, -1], right[:, -1]) >= rules.min_child_rows
    return np.where(valid & (gain > np.abs(ordered_sum(children)) * RELATIVE_GAIN_FLOOR), gain, 0)


def _weight(search: SplitSearch, sums: Sums) -> Floats:
    hessians = (sums * search.units)[..., search.rules.hessian_lanes]
    return np.asarray(ordered_sum(hessians) / hessians.shape[-1])

"""Split search in plain NumPy: the order of operations that every built-in evaluator follows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hedgerow.interfaces import (
    POWER_ITERATIONS,
    RELATIVE_GAIN_FLOOR,
    Floats,
    Histograms,
    SplitCandidates,
    SplitEvaluator,
    SplitRules,
    SplitSearch,
    Sums,
)
from hedgerow.interfaces.formulas import caution, smoothing_share
from hedgerow.interfaces.numerics import ordered_sum


class ReferenceEvaluator(SplitEvaluator):
    """Tries candidates by feature, then position, then with missing values right before left.

    Only a higher gain replaces the best so far.
    """

    changes_model = False

    def evaluate(self, histograms: Histograms, search: SplitSearch) -> SplitCandidates:
        bins, sums = histograms.bins, histograms.to_array()
        best = search.no_splits()
        for index, totals in enumerate(search.totals):
            bounds = None if search.bounds is None else search.bounds[index]
            node = _Node(search.rules, search.units, totals, bounds, search.category_cost)
            for position, feature in enumerate(bins.features):
                if search.allowed is None or search.allowed[index, feature]:
                    own = sums[index, bins.offsets[position] : bins.offsets[position + 1]]
                    values = own[:-1] if bins.has_missing[position] else own
                    missing = totals - values.sum(axis=0)
                    categorical = bool(bins.categorical[position])
                    one = best.take(slice(index, index + 1))
                    node.improve(one, feature, values, missing, categorical)
        return best


@dataclass(frozen=True)
class _Node:
    rules: SplitRules
    units: Floats
    totals: Sums
    bounds: Floats | None
    category_cost: float

    def improve(
        self, best: SplitCandidates, feature: int, values: Sums, missing: Sums, categorical: bool
    ) -> None:
        # A bin whose lanes are all zero adds no candidate.
        filled = np.flatnonzero(values.any(axis=1))
        one_hot = categorical and len(values) <= self.rules.max_cat_to_onehot
        orders = self._orders(values, filled) if categorical and not one_hot else [filled]
        share = caution(len(values), self.rules.full_caution) if categorical and not one_hot else 0
        for order in orders:
            present = values[order] if one_hot else np.cumsum(values[order], axis=0)
            lefts = np.stack((present, present + missing), axis=1).reshape(-1, len(missing))
            costs = np.arange(1.0, len(order) + 1, dtype=np.float64).repeat(2) * (
                self.category_cost * share
            )
            gains = self._gains(lefts, costs, feature)
            if len(gains) == 0 or not gains.max() > best.gain[0]:
                continue
            winner = int(gains.argmax())
            position, missing_left = divmod(winner, 2)
            best.records[:] = 0
            best.gain[0], best.feature[0], best.left_sums[0] = gains[winner], feature, lefts[winner]
            if not missing.any():
                # With none to learn from, missing values follow the heavier child.
                heavier = self._weight(lefts[winner]) > self._weight(self.totals - lefts[winner])
                missing_left = int(heavier)
            best.missing_left[0] = missing_left
            if categorical:
                for category in order[position if one_hot else 0 : position + 1].tolist():
                    best.categories[0, category // 64] |= np.uint64(1 << category % 64)
            elif position + 1 < len(order):
                best.bin[0] = (order[position] + order[position + 1] - 1) // 2
            else:
                best.bin[0] = len(values) - 1

    def _gains(self, lefts: Sums, costs: Floats, feature: int) -> Floats:
        """Return the gain of each candidate with these left sums, or zero if it is not valid."""
        rules, rights = self.rules, self.totals - lefts
        if self.bounds is None:
            left, right, node = map(self._plain_score, (lefts, rights, self.totals))
        else:
            left, right, node = self._bounded_scores(lefts, rights, feature, *self.bounds)
        children = left + right
        gains = (children - node) - costs
        lighter = np.minimum(self._weight(lefts), self._weight(rights))
        valid = (lighter > 0) & (lighter >= rules.min_child_weight)
        if rules.min_child_rows:
            valid &= np.minimum(lefts[:, -1], rights[:, -1]) >= rules.min_child_rows
        valid &= (gains > rules.min_gain) & (gains > np.abs(children) * RELATIVE_GAIN_FLOOR)
        return np.where(valid, gains, 0.0)

    def _plain_score(self, sums: Sums) -> Floats:
        """Return twice the fall in loss if these sums became a leaf."""
        gradients, hessians = self._real(sums)
        curvature = hessians + self.rules.reg_lambda
        if hessians.shape[-1] == 1:
            return _ratio(ordered_sum(gradients * gradients), curvature[..., 0])
        return np.asarray(ordered_sum(_ratio(gradients * gradients, curvature)))

    def _bounded_scores(
        self, lefts: Sums, rights: Sums, feature: int, low: Floats, high: Floats
    ) -> list[Floats]:
        """Return left, right and node scores. An output that breaks its sign stays unsplit."""
        alpha, steps, terms = self.rules.reg_alpha, [], []
        for sums in (lefts, rights, self.totals):
            gradients, hessians = self._real(sums)
            curvature = hessians + self.rules.reg_lambda
            pull = np.clip(gradients, -alpha, alpha) - gradients
            step = np.clip(_ratio(pull, curvature), low, high)
            steps.append(step)
            terms.append(-(step * (2.0 * gradients + curvature * step) + 2.0 * alpha * abs(step)))
        if self.rules.monotone is not None:
            broken = (steps[1] - steps[0]) * self.rules.monotone[feature] < 0
            terms[:2] = np.where(broken, terms[2], terms[0]), np.where(broken, 0.0, terms[1])
        return [ordered_sum(some) for some in terms]

    def _weight(self, sums: Sums) -> Floats:
        hessians = self._real(sums)[1]
        return np.asarray(ordered_sum(hessians) / hessians.shape[-1])

    def _real(self, sums: Sums) -> tuple[Floats, Floats]:
        lanes = sums.astype(np.float64) * self.units
        return lanes[..., : self.rules.n_outputs], lanes[..., self.rules.hessian_lanes]

    def _orders(self, values: Sums, filled: Sums) -> Iterator[Sums]:
        """Yield sorted runs of categories to send left. A category in no run always goes right."""
        rules, share = self.rules, smoothing_share(caution(len(values), self.rules.full_caution))
        smoothing = rules.cat_smooth * share
        filled = filled[self._weight(values[filled]) >= rules.min_cat_weight * share]
        if len(filled) == 0:
            return
        gradients, hessians = self._real(values[filled])
        node_gradients, node_hessians = self._real(self.totals)
        node_update = _ratio(node_gradients, node_hessians)
        # How each category's update departs from the node's, in the metric of the gain.
        stretch = np.sqrt(node_hessians)
        departures = _ratio(gradients - hessians * node_update, hessians + smoothing) * stretch
        directions = [_principal_direction(departures, self._weight(values[filled]))]
        if rules.n_outputs > 1:
            directions.append(node_update * stretch)
        for direction in directions:
            order = filled[np.argsort(ordered_sum(departures * direction), kind="stable")]
            yield order[: rules.max_cat_threshold]
            yield order[::-1][: rules.max_cat_threshold]


def _principal_direction(departures: Floats, weights: Floats) -> Floats:
    """Run power iterations from the category that stands out most, which fixes the sign."""
    start = np.argmax(weights * ordered_sum(departures * departures))
    direction = _ratio(departures[start], np.abs(departures[start]).max())
    for _ in range(POWER_ITERATIONS):
        pulls = weights * ordered_sum(departures * direction)
        direction = ordered_sum(departures.T * pulls)
        direction = _ratio(direction, np.abs(direction).max())
    return direction


def _ratio(numerator: Floats, denominator: Floats) -> Floats:
    """Divide, giving zero where the denominator is not positive."""
    positive = denominator > 0
    return np.where(positive, numerator / np.where(positive, denominator, 1.0), 0.0)

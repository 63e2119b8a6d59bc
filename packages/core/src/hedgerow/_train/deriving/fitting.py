"""Fitting a column's text scores on a sample: the vocabulary, and a ridge model for each fold."""

from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Final, Self

import numpy as np
from scipy import sparse

from hedgerow._data.columns import Column
from hedgerow._data.derived import TextScores
from hedgerow._data.derived.texts import of_texts
from hedgerow._data.derived.tokens import (
    Cut,
    Vocabulary,
    cut_into_words,
    pair_keys,
    pair_of,
    run_of,
)
from hedgerow.interfaces import Floats, HostArray, Sums
from hedgerow.interfaces.numerics import log

from .ridge import Design, exact_totals, ridge_path
from .targets import ScoreTargets

FOLDS: Final = 5

#: A token is known if this many rows have it, and a word only if it is no longer than this.
_SHARING_ROWS, _LONGEST_WORD = 2, 32

#: The most words, pairs and runs. With many scores there are fewer, for this many weights in all.
_MOST_OF_A_KIND, _MOST_WEIGHTS = 2**15, 2**21

#: What a run of letters counts for, beside a word or a pair that is as rare. A word has many.
_RUN_SIZE: Final = 0.35

#: Stopping early holds a fit back too, so the penalty is light.
_PENALTY, _MOST_STEPS = 1.0, 20

#: The standard errors by which the best score must beat chance, and then each of the others.
_SURE, _LIKELY = 3.5, 1.5

#: The most outputs that one thread fits at once, and the largest whole number that a file holds.
_AT_ONCE, _LARGEST = 4, 2**15 - 1


@dataclass(frozen=True)
class FoldScores:
    """A column's scores, fitted once without each fold."""

    vocabulary: Vocabulary
    outputs: tuple[str, ...]
    masses: Floats  #: (tokens,)
    weights: Floats  #: (tokens, folds, outputs)
    correlations: Floats  #: (outputs,) of the out-of-fold scores with the targets
    n_rows: Floats  #: (outputs,) what the weighted rows are worth

    def if_telling(self, worth: float) -> Self | None:
        """Return the scores that beat chance, if any clearly does. `worth` is that of a row."""
        errors = self.correlations * np.sqrt(self.n_rows * worth)
        if errors.max() < _SURE:
            return None
        kept = np.flatnonzero(errors >= _LIKELY)
        return replace(
            self,
            outputs=tuple(self.outputs[at] for at in kept),
            weights=self.weights[:, :, kept],
            correlations=self.correlations[kept],
            n_rows=self.n_rows[kept],
        )

    def without_fold(self, fold: int, cells: Column) -> list[HostArray]:
        """Return each score of some rows, by the model that has not seen that fold."""
        table, units = self._rounded(self.weights[:, fold])
        table = np.pad(table, ((0, 1), (0, 0)))
        return of_texts(cells, len(units), lambda own: self.vocabulary.scores(own, table, units))

    def for_later_rows(self, position: int) -> TextScores:
        """Return the mean of the folds' models, whose scores are on the scale of theirs."""
        table, units = self._rounded(sum(self.weights.swapaxes(0, 1)) / FOLDS)
        return TextScores(
            columns=(position,),
            outputs=self.outputs,
            units=tuple(units.tolist()),
            skill=_skill(self.correlations),
            words=tuple(self.vocabulary.words),
            pairs=tuple(self.vocabulary.pairs),
            runs=tuple(self.vocabulary.runs),
            table=b64encode(table.astype("<i2").tobytes()).decode(),
        )

    def _rounded(self, weights: Any) -> tuple[Sums, Floats]:
        largest = abs(weights).max(axis=0)
        units = np.where(largest > 0, largest, 1.0) / _LARGEST
        return np.column_stack((self.masses, np.rint(weights / units))).astype(np.int64), units


def fit_scores(
    texts: list[str], targets: ScoreTargets, folds: Sums, n_threads: int
) -> FoldScores | None:
    """Fit the scores of a sample's texts, unless they share no token."""
    cut, n_outputs = cut_into_words(texts), len(targets.names)
    vocabulary, n_sharing = _vocabulary(cut, min(_MOST_OF_A_KIND, _MOST_WEIGHTS // 3 // n_outputs))
    if not len(vocabulary):
        return None
    design, masses = _design(cut, vocabulary, n_sharing)
    size = min(-(-n_outputs // _AT_ONCE), _AT_ONCE)

    def fit_from(first: int) -> tuple[Floats, Floats]:
        some = slice(first, first + size)
        return _fit_folds(design, targets.values[:, some], targets.weights[:, some], folds)

    with ThreadPoolExecutor(n_threads) as threads:
        found = list(threads.map(fit_from, range(0, n_outputs, size)))
    weights, correlations = (np.concatenate(parts, axis=-1) for parts in zip(*found, strict=True))
    weights *= design.token_scales[:, :, None]
    n_rows = _effective_rows(targets.weights)
    return FoldScores(vocabulary, targets.names, masses, weights, correlations, n_rows)


def has_seen(earlier: TextScores, texts: list[str], targets: ScoreTargets) -> bool:
    """Return whether scores do better on these rows than they could on new ones."""
    scores = earlier.scores(texts).T.astype(np.float64)
    found = _skill(_correlations(scores, targets.values, targets.weights))
    luck = (1 - earlier.skill) / np.sqrt(_effective_rows(targets.weights).max() + 1)
    return bool(found > earlier.skill + luck)


def _vocabulary(cut: Cut, most: int) -> tuple[Vocabulary, Sums]:
    """Return the tokens that the most rows share, and for each the number of those rows."""
    rows = np.arange(len(cut.text_starts)).repeat(np.diff(cut.text_starts, append=len(cut.codes)))
    in_rows = _row_counts(rows, cut.codes)
    in_rows[0] = 0  # The end of a text.
    is_short = np.fromiter(map(len, cut.distinct), np.int64) <= _LONGEST_WORD
    known = _commonest(in_rows * is_short, most)
    words, numbers = [cut.distinct[at] for at in known.tolist()], np.full(len(in_rows), -1)
    numbers[known] = np.arange(len(known))

    keys = pair_keys(numbers[cut.codes])
    pairs, codes = np.unique(keys[keys >= 0], return_inverse=True)
    pair_rows = _row_counts(rows[keys >= 0], codes)
    chosen_pairs = _commonest(pair_rows, most)

    # A run counts the rows of each word that has it, which is nearly the same and far quicker.
    owners = np.arange(len(in_rows)).repeat(np.diff(cut.word_starts, append=cut.run_keys.shape[1]))
    runs, codes = np.unique(cut.run_keys.ravel(), return_inverse=True)
    run_rows = np.bincount(codes, np.tile(in_rows[owners], 2)).astype(np.int64)
    run_rows[(runs.view(np.uint16).reshape(-1, 4) == ord(" ")).sum(axis=1) > 1] = 0
    chosen_runs = _commonest(run_rows, most)

    vocabulary = Vocabulary(
        words=words,
        pairs=[f"{words[a]} {words[b]}" for a, b in map(pair_of, pairs[chosen_pairs].tolist())],
        runs=list(map(run_of, runs[chosen_runs].tolist())),
    )
    counts = in_rows[known], pair_rows[chosen_pairs], run_rows[chosen_runs]
    return vocabulary, np.concatenate(counts).clip(None, len(cut.text_starts))


def _row_counts(rows: Sums, codes: HostArray) -> Sums:
    """Return for each code the number of different rows that have it."""
    cells = np.sort(codes.astype(np.int64) << 32 | rows)
    return np.bincount(cells[np.diff(cells, prepend=-1) > 0] >> 32)


def _commonest(counts: Sums, most: int) -> Sums:
    """Return in rising order the positions of the highest counts, if enough rows share them."""
    shared = np.flatnonzero(counts >= _SHARING_ROWS)
    return np.sort(shared[(-counts[shared]).argsort(stable=True)[:most]])


def _design(cut: Cut, vocabulary: Vocabulary, n_sharing: Sums) -> tuple[Design, Floats]:
    """Return the rows' TF-IDF vectors, and each token's mass: the square of its size in them."""
    tokens, n_rows, n_distinct = vocabulary.tokens_of(cut), len(cut.text_starts), len(cut.distinct)
    kinds = [len(own) for own in (vocabulary.words, vocabulary.pairs, vocabulary.runs)]
    sizes = (1 + log((n_rows + 1) / (n_sharing + 1))) * np.repeat([1, 1, _RUN_SIZE], kinds)
    masses = np.ceil(64 * sizes * sizes)

    shape = n_distinct + kinds[1], len(vocabulary)
    pairs = np.where(tokens.pairs < 0, -1, tokens.pairs + n_distinct - kinds[0])
    parts = _counts(np.column_stack((cut.codes, pairs)), cut.text_starts, shape[0])
    own = np.vstack((np.full(tokens.runs.shape[1], -1), tokens.runs)).T
    own[cut.word_starts, 0] = tokens.words
    of_words = _counts(own, cut.word_starts, shape[1])
    of_pairs = sparse.eye_array(kinds[1], shape[1] + 1, k=kinds[0], format="csr")[:, :-1]
    of_parts = sparse.vstack([of_words, of_pairs], format="csr")
    norms = np.sqrt(np.maximum(parts @ (of_parts @ masses), 1))
    return Design(1 / norms[:, None], parts, of_parts, np.sqrt(masses)[:, None]), masses


def _counts(numbers: Sums, starts: Sums, width: int) -> Any:
    """Return how often each number occurs in each run of rows, as a sparse array. -1 is none."""
    is_known = (flat := numbers.ravel()) >= 0
    before = np.cumulative_sum(is_known, include_initial=True)
    ends = before[np.append(starts, len(numbers)) * numbers.shape[1]]
    entries = np.ones(ends[-1]), flat[is_known].astype(np.int32), ends.astype(np.int32)
    return sparse.csr_array(entries, (len(starts), width))


def _fit_folds(
    design: Design, labels: Floats, weights: Floats, folds: Sums
) -> tuple[Floats, Floats]:
    """Return (tokens, folds, outputs) coefficients, and how well they do out of fold."""
    n_rows, n_outputs = labels.shape
    in_training = (folds[:, None] != np.arange(FOLDS))[:, :, None] * weights[:, None]
    path = ridge_path(design, np.tile(labels, FOLDS), in_training.reshape(n_rows, -1), _PENALTY)
    best, kept = np.full(n_outputs, -np.inf), np.zeros((len(design.token_scales), FOLDS, n_outputs))
    n_idle = 0
    for coefficients, predictions in islice(path, _MOST_STEPS):
        held_out = predictions.reshape(n_rows, FOLDS, -1)[np.arange(n_rows), folds]
        found = _correlations(held_out, labels, weights)
        n_idle = 0 if (found > best + 0.001).any() else n_idle + 1
        is_better = found > best
        kept[:, :, is_better] = coefficients.reshape(kept.shape)[:, :, is_better]
        best = np.maximum(best, found)
        if n_idle == 2:
            break
    return kept, best


def _correlations(scores: Floats, labels: Floats, weights: Floats) -> Floats:
    """Return the weighted correlation of each column with standard labels."""
    totals = exact_totals(weights).clip(1.0)
    scores = scores - exact_totals(scores * weights) / totals
    spreads = np.sqrt(exact_totals(scores * scores * weights) * totals)
    return np.asarray(exact_totals(scores * labels * weights) / np.where(spreads > 0, spreads, 1.0))


def _skill(correlations: Floats) -> float:
    return round(float(exact_totals(correlations[:, None] ** 2)[0]) / len(correlations), 4)


def _effective_rows(weights: Floats) -> Floats:
    totals = exact_totals(weights)
    return np.asarray(totals * totals / exact_totals(weights * weights).clip(1.0))

"""The chapter on a ranker: the grades that it puts at the top of a list."""

from typing import Final

import numpy as np

from hedgerow.interfaces import DataError, Floats, Sums
from hedgerow.toolkit import counted
from hedgerow.toolkit.scoring import Rows
from hedgerow_explain.words import percent

from .content import Chapter
from .pictures import GREY, named, new_plot, picture

_MOST_PLACES: Final = 10


def ranking(scores: Floats, rows: Rows) -> Chapter:
    """Return the chapter, for the rows' (rows,) scores."""
    queries, grades = _queries_and_grades(rows)
    sizes, places = np.bincount(queries), _places(queries, scores)
    weights = np.ones(len(grades)) if rows.weights is None else rows.weights[:, 0]
    weights = np.bincount(queries, weights) / sizes
    n_places = min(_MOST_PLACES, sizes.max())

    def by_place(own_places: Sums, values: Floats) -> Floats:
        totals = np.bincount(own_places, weights[queries])
        return (np.bincount(own_places, values * weights[queries]) / totals)[:n_places]

    numbers, usual = np.arange(1, n_places + 1), np.bincount(queries, grades) / sizes
    ax = new_plot("place in the list", "average grade")
    ax.plot(numbers, by_place(places, grades), "o-", **named("the model"))
    ax.plot(numbers, by_place(_places(queries, grades), grades), "o-", **named("best order"))
    ax.plot(numbers, by_place(places, usual[queries]), "--", color=GREY, **named("random order"))
    ax.set_xticks(numbers)
    note = "The model should be well above a random order at the top of the list."
    pictures = [picture(ax, "Are the better rows at the top?", note)]

    best, worst = np.zeros(len(sizes)), np.full(len(sizes), np.inf)
    np.maximum.at(best, queries, grades)
    np.minimum.at(worst, queries, grades)
    first_best, has_order = np.full(len(sizes), sizes.max()), best > worst
    if not has_order.any():
        raise DataError("No query has rows of different grades, so there is no order to check.")
    np.minimum.at(first_best, queries[grades == best[queries]], places[grades == best[queries]])
    reached = np.average(first_best[has_order, None] < numbers, axis=0, weights=weights[has_order])
    ax = new_plot("rows read from the top", "share of the queries", shares="y")
    ax.bar(numbers, reached, width=0.6, alpha=0.8)
    ax.set(xticks=numbers, ylim=(0, 1))
    note = "A bar has the queries whose highest grade comes within that many rows."
    pictures.append(picture(ax, "How soon does a best row come?", note))
    text = (
        f"These rows are in {counted(len(sizes), 'query', 'queries')}, of which "
        f"{has_order.sum():,} have grades that differ. In {percent(reached[0])} of those, the "
        "model's first row has the query's highest grade."
    )
    return Chapter("The order of each list", text, pictures)


def misplacements(scores: Floats, rows: Rows) -> Floats:
    """Return how far each row is from the places that its grade deserves, as a share of a list."""
    queries, grades = _queries_and_grades(rows)
    places, deserved = _places(queries, scores), _places(queries, grades)
    _, ties = np.unique(
        queries * len(grades) + np.unique(grades, return_inverse=True)[1], return_inverse=True
    )
    first = np.full(ties.max() + 1, len(grades))
    np.minimum.at(first, ties, deserved)
    last = first + np.bincount(ties) - 1
    distances = np.abs(places - places.clip(first[ties], last[ties]))
    return np.asarray(distances / np.bincount(queries)[queries])


def _queries_and_grades(rows: Rows) -> tuple[Sums, Floats]:
    assert rows.queries is not None
    return np.unique_inverse(rows.queries).inverse_indices, rows.labels[:, 0].astype(np.float64)


def _places(queries: Sums, scores: Floats) -> Sums:
    """Return each row's place in its query, from 0 for the highest score."""
    # Ties go by lot, since a file that is sorted by grade would flatter the model.
    order = np.lexsort((np.random.default_rng(0).random(len(scores)), -scores, queries))
    places = np.empty(len(order), np.int64)
    places[order] = np.arange(len(order)) - queries[order].searchsorted(queries[order])
    return places

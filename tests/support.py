"""What many tests need: a model's bytes, seeded tables, and fits on several ranks."""

import traceback
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone

import hedgerow as hr
from hedgerow._model import checkpoints
from hedgerow._model.soundness import check_model
from hedgerow.interfaces import ModelFileError
from hedgerow.testing import run_ranks


def model_bytes(model):
    """The model's file. Every test that compares two also checks that they could be opened."""
    check_model(model._fitted)
    return checkpoints.model_bytes(model._fitted)


def check_damaged_imports(read, contents, folder):
    """Each file must give a model that saves and predicts, or an error that names its fault."""
    outcomes = set()
    for content in contents:
        try:
            model = read(content)
        except ModelFileError as error:
            assert _was_raised_on_purpose(error), error  # noqa: PT017
            outcomes.add("refused")
            continue
        outcomes.add("read")
        model.save(folder / "model.hrw")
        missing = np.full((2, model.n_features_in_), np.nan)
        assert len(hr.load(folder / "model.hrw").predict(missing)) == 2
    assert outcomes == {"read", "refused"}


def _was_raised_on_purpose(error):
    """Rather than by a library that stumbled, in words that name no cause."""
    origin = traceback.extract_tb((error.__cause__ or error).__traceback__)[-1]
    is_ours = {"hedgerow", "hedgerow_interop"} & set(Path(origin.filename).parts)
    return is_ours and origin.line.startswith("raise")


def remember_missing_markers(estimator, markers):
    """As if its training file had been read with these markers."""
    model = estimator.model_
    estimator._adopt(replace(model, schema=replace(model.schema, missing_markers=tuple(markers))))


def explained(model, X):
    """(rows, outputs): what the SHAP values add up to."""
    shap = hr.shap_values(model, X)
    return shap.values.sum(axis=1) + shap.base_values


def shrink_batches(patch):
    """So that a small scanned table is spilled, sorted, copied and paged as a large one is."""
    patch.setattr("hedgerow._dataset.scanning.spill.BATCH_VALUES", 50)
    patch.setattr("hedgerow._dataset.scanning.spill._LEAST_COLUMNS", 2)
    patch.setattr("hedgerow._dataset.stored.BATCH_CELLS", 200)
    patch.setattr("hedgerow._dataset.subsets._MASKED_CELLS", 0)
    patch.setattr("hedgerow_cpu.paging.PAGE_BYTES", 64)
    patch.setattr("hedgerow_cpu.paging._LEAST_ROWS", 2)


def shrink_samples(patch):
    """So that rows are held out of a small table by samples and in parts, as of a large one."""
    patch.setattr("hedgerow._dataset.splitting.units.KEYS_AT_ONCE", 40)
    patch.setattr("hedgerow._dataset.splitting.copies.KEYS_AT_ONCE", 100)
    patch.setattr("hedgerow._dataset.splitting.copies._COUNTED_ROWS", 70)
    patch.setattr("hedgerow._dataset.splitting.copies._COMPARED_ROWS", 20)
    patch.setattr("hedgerow._dataset.splitting.splitter._TIMED_ROWS", 50)
    patch.setattr("hedgerow._dataset.splitting.splitter._SAMPLED_GROUPS", 10)
    patch.setattr("hedgerow._dataset.splitting.splitter._SAMPLED_RUNS", 8)
    patch.setattr("hedgerow._train.tuning.sample._USUAL_ROWS", 130)
    combine_in_short_fits(patch)


def combine_in_short_fits(patch):
    patch.setattr("hedgerow._train.tuning.screening._LEAST_ROUNDS", 0)


def mixed_table(n_rows, n_outputs=2, seed=0):
    """Numbers with ties, zeros and gaps, and categories of 3, 12 and 150 levels."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "smooth": random.normal(size=n_rows),
            "gappy": np.where(random.random(n_rows) < 0.2, np.nan, random.normal(size=n_rows)),
            "zeros": np.where(random.random(n_rows) < 0.7, 0.0, random.normal(size=n_rows)),
            "steps": random.integers(-3, 4, n_rows),
            "few": random.choice(["a", "b", "c", None], n_rows),
            "some": random.choice(list("abcdefghijkl"), n_rows),
            "many": [f"id{level}" for level in random.integers(0, 150, n_rows)],
        }
    )
    signals = np.column_stack(
        [X.smooth, X.gappy.isna(), X.zeros * X.steps, X.few == "a", X.some < "e", X.many < "id4"]
    ).astype(float)
    mix = random.normal(size=(signals.shape[1], n_outputs))
    return X, signals @ mix + 0.3 * random.normal(size=(n_rows, n_outputs))


def part_of(data, bounds, rank, by="row"):
    some = slice(bounds[rank], bounds[rank + 1])
    indexer = getattr(data, "iloc", data)
    return None if data is None else indexer[some] if by != "column" else indexer[:, some]


def fit_on_ranks(
    model, by, cuts, X, y, sample_weight=None, eval_set=None, base_margin=None, **arguments
):
    """Each rank's fitted copy of `model`, with the rows or columns cut at `cuts`."""
    bounds = [0, *cuts, None]

    def fit(ranks):
        def own(features, *by_row):
            rest = [part_of(a, bounds, ranks.rank) if by != "column" else a for a in by_row]
            return part_of(features, bounds, ranks.rank, by), *rest

        estimator = clone(model).set_params(communicator=ranks, data_split=by)
        *train, offsets = own(X, y, sample_weight, base_margin)
        more = {} if offsets is None else {"base_margin": offsets}
        more |= {"eval_set": [own(*data) for data in eval_set]} if eval_set else {}
        for name in arguments.keys() & {"qid", "groups", "timestamps"}:
            more[name] = own(X, arguments[name])[1]
        if "eval_qid" in arguments:
            more["eval_qid"] = [own(X, queries)[1] for queries in arguments["eval_qid"]]
        return estimator.fit(*train, **arguments | more)

    return run_ranks(len(bounds) - 1, fit)


def tickets(n_rows, seed=0):
    """Return support tickets with text, dates and a price as text, and the hours that each took."""
    random = np.random.default_rng(seed)
    filler = ["my", "the", "order", "card", "was", "late", "please", "help", "Größe", "注文", "!"]
    topic = random.choice(["refund", "Delivery", "invoice"], n_rows)
    rank = random.choice(["junior", "senior", "chief"], n_rows)
    notes = [" ".join([*random.choice(filler, 2), own, *random.choice(filler, 3)]) for own in topic]
    opened = pd.Series(pd.to_datetime(1.7e9 + random.integers(0, 6e7, n_rows), unit="s", utc=True))
    opened = opened.dt.tz_convert("Europe/Oslo")
    days, price = random.integers(1, 30, n_rows), random.integers(100, 300_000, n_rows) / 100
    X = pd.DataFrame(
        {
            "note": pd.Series(notes).mask(random.random(n_rows) < 0.05),
            "size": random.normal(size=n_rows),
            "opened": opened,
            "title": [f"{own} clerk of desk {random.integers(40)}" for own in rank],
            "price": [f"${own:,.2f}" for own in price],
            "team": random.choice(["north", "south"], n_rows),
            "due": (opened + pd.to_timedelta(days, "D")).mask(random.random(n_rows) < 0.05),
        }
    )
    hours = 4 * (topic == "refund") + 3 * (opened.dt.day_of_week > 4) + 2 * (rank == "chief")
    hours = hours + X["size"] + days / 8 + price / 1000 + random.normal(size=n_rows) / 3
    return X, hours.to_numpy()


COMBINATIONS = [("billed", "/", "paid"), ("weight", "-", "billed"), ("shop", "&", "item")]


def orders(n_rows, seed=0):
    """Return orders, and a label that follows a ratio and a pair of categories."""
    random, of_pairs = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(26, 26))
    paid, (shop, item) = random.lognormal(3, 1.5, n_rows), random.zipf(1.3, (2, n_rows)) % 26
    X = pd.DataFrame(
        {
            "billed": (paid * random.uniform(0.8, 1.2, n_rows) + 0.01).round(2),
            "paid": (paid + 0.01).round(2),
            "weight": np.where(random.random(n_rows) < 0.1, np.nan, random.integers(0, 50, n_rows)),
            "shop": pd.Series([f"shop {own}" for own in shop]).where(shop > 0),
            "item": [f"item {own}" for own in item],
        }
    )
    truth = (20 * X.billed / X.paid).to_numpy() + 2 * of_pairs[shop, item]
    return X, truth + random.normal(0, 0.3, n_rows)

"""Each fault that a plugin's author could make is caught by one of the suites' tests.

A fault wraps a method of a sound plugin: it is called as ``fault(sound, *arguments)``.
"""

from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
import pytest

from hedgerow.interfaces import ParameterError, SplitCandidates
from hedgerow.testing import BackendSuite, CollectiveSuite, EvaluatorSuite, run_ranks
from hedgerow.testing.reference_backend import ReferenceBackend
from hedgerow.testing.reference_splits import ReferenceEvaluator


def broken(plugin, **faults):
    for name, fault in faults.items():
        setattr(plugin, name, partial(fault, getattr(plugin, name)))
    return plugin


def faults(table):
    return pytest.mark.parametrize(("fault", "test"), table.values(), ids=table)


def giving(**faults):
    """A fault in the object that a method returns."""
    return lambda sound, *arguments: broken(sound(*arguments), **faults)


def in_place(sound, array, *rest):
    array[...] = sound(array, *rest)
    return array


def through_floats(sound, array, *rest):
    return sound(array.astype(float), *rest).astype(array.dtype)


def into_one_buffer(buffers, sound, array, *rest):
    buffer = buffers.setdefault(sound, array.copy())
    buffer[...] = sound(array, *rest)
    return buffer


@faults(
    {
        "sums through floats": ({"allreduce": through_floats}, "test_allreduce"),
        "changes its argument": ({"allreduce": in_place}, "test_allreduce"),
        "always sums": ({"allreduce": lambda sound, array, *_: sound(array)}, "test_allreduce"),
        "gathers out of order": ({"allgather": lambda sound, a: sound(a)[::-1]}, "test_allgather"),
        "ignores the root": ({"broadcast": lambda sound, a, root: sound(a, 0)}, "test_broadcast"),
        "scatters to the wrong ranks": (
            {"reduce_scatter": lambda sound, parts: sound(parts[::-1])},
            "test_reduce_scatter",
        ),
        "reuses a buffer": (
            {"allreduce": partial(into_one_buffer, {})},
            "test_results_outlive_later_calls",
        ),
    }
)
def test_a_broken_collective_fails(fault, test):
    def on_ranks(function):
        return run_ranks(3, lambda ranks: function(broken(ranks, **fault)))

    with pytest.raises(AssertionError):
        getattr(CollectiveSuite(), test)(on_ranks)


def test_an_abort_that_tells_nobody_fails(tmp_path):
    def on_ranks(function):
        return run_ranks(3, lambda ranks: function(broken(ranks, abort=lambda sound, error: None)))

    suite = CollectiveSuite()
    suite.patience = 0.1
    with pytest.raises(AssertionError, match="went on waiting"):
        suite.test_abort_releases_the_other_ranks(on_ranks, tmp_path)


def in_rows(**faults):
    return {"bin_table": giving(new_rows=giving(**faults))}


def in_32_bits(sound, *arguments):
    return sound(*arguments).astype(np.int32).astype(np.int64)


def missing_always_right(sound, nodes, splits):
    splits = SplitCandidates(splits.records.copy(), splits.n_lanes)
    splits.missing_left[:] = 0
    return sound(nodes, splits)


def zero_for_missing(sound, features, nodes):
    return sound(np.nan_to_num(features), nodes)


@faults(
    {
        "the library's exp": (
            {"exp": lambda sound, values: np.exp(np.clip(values, -700, 700))},
            lambda suite, device: suite.test_exp_and_log(device),
        ),
        "local row numbers": (
            {"sample_rows": lambda sound, key, first_row, *rest: sound(key, 0, *rest)},
            lambda suite, device: suite.test_row_samples(device),
        ),
        "sums in float32": (
            {"fixed_sums": lambda sound, *a: sound(*a).astype(np.float32).astype(np.int64)},
            lambda suite, device: suite.test_column_reductions(device, (1500, 7), np.float32),
        ),
        "histograms overflow": (
            in_rows(histograms=giving(to_array=in_32_bits)),
            lambda suite, device: suite.test_the_largest_gradients_in_one_bin_do_not_overflow(
                device, "dense", 16
            ),
        ),
        "whole gradients through float32": (
            in_rows(start_tree=lambda sound, g, *rest: sound(np.float32(g), *rest)),
            lambda suite, device: suite.test_a_forest_s_whole_gradients_keep_every_bit(device, 32),
        ),
        "missing values always go right": (
            in_rows(decide=missing_always_right),
            lambda suite, device: suite.test_a_tree_grows_as_on_the_reference(
                device, "dense", 255, 2, 16
            ),
        ),
        "predicts with zero for missing": (
            {"predictor": giving(descend=zero_for_missing)},
            lambda suite, device: suite.test_margins_votes_and_leaves(
                device, 1, np.float64, np.asarray
            ),
        ),
    }
)
def test_a_broken_back_end_fails(fault, test):
    with pytest.raises(AssertionError):
        test(BackendSuite(), broken(ReferenceBackend(), **fault))


def own_evaluator(fault):
    """It makes no claim to the reference's bytes, so only the rules can convict it."""
    evaluator = broken(ReferenceEvaluator(), evaluate=fault)
    evaluator.changes_model = True
    return evaluator


def ignoring(**fields):
    def fault(sound, histograms, search):
        of_rules = {name: value for name, value in fields.items() if hasattr(search.rules, name)}
        of_search = {name: value for name, value in fields.items() if name not in of_rules}
        return sound(
            histograms, replace(search, rules=replace(search.rules, **of_rules), **of_search)
        )

    return fault


def flipping_missing_values(sound, histograms, search):
    found = sound(histograms, search)
    found.missing_left[:] ^= found.gain > 0
    return found


def reading_twice(sound, histograms, search):
    histograms.to_array()
    return sound(histograms, search)


def refusing(words):
    def fault(sound, histograms, search):
        raise ParameterError(words)

    return fault


@pytest.mark.parametrize(
    ("fault", "rule", "complaint"),
    [
        (ignoring(allowed=None), "defaults", "not allowed"),
        (ignoring(min_child_weight=0), "min_child_weight", "forbid"),
        (ignoring(min_child_rows=1), "min_samples_leaf", "forbid"),
        (ignoring(min_gain=0), "gamma", "above min_gain"),
        (ignoring(bounds=None), "max_delta_step", "forbid"),
        (ignoring(reg_alpha=np.zeros(1)), "reg_alpha", "forbid"),
        (ignoring(monotone=None), "monotone_constraints", "forbid"),
        (ignoring(max_cat_threshold=64), "max_cat_threshold", "Too many"),
        (ignoring(max_cat_to_onehot=0), "defaults", "Too many"),
        (ignoring(min_cat_weight=0), "min_cat_weight", "Too light"),
        (flipping_missing_values, "defaults", "left_sums"),
        (reading_twice, "defaults", "exactly once"),
        (refusing("Not supported."), "gamma", "names none"),
    ],
)
def test_an_evaluator_that_breaks_a_rule_fails(fault, rule, complaint):
    with pytest.raises(AssertionError, match=complaint):
        EvaluatorSuite().test_splits_keep_the_rules(own_evaluator(fault), rule, (1, 1))


def test_an_evaluator_may_refuse_a_rule_by_name():
    with pytest.raises(pytest.skip.Exception, match="no gamma"):
        EvaluatorSuite().test_splits_keep_the_rules(
            own_evaluator(refusing("It takes no gamma.")), "gamma", (1, 1)
        )


def test_an_evaluator_with_a_generator_s_state_fails():
    seeds = count()

    def fault(sound, histograms, search):
        allowed = np.random.default_rng(next(seeds)).random((len(search.totals), 8)) < 0.5
        return sound(histograms, replace(search, allowed=allowed))

    with pytest.raises(AssertionError):
        EvaluatorSuite().test_a_split_does_not_depend_on_its_batch(own_evaluator(fault), 2**15)


def test_a_false_claim_to_the_reference_s_bytes_fails():
    evaluator = own_evaluator(ignoring(reg_lambda=1 + 1e-12))
    EvaluatorSuite().test_splits_keep_the_rules(evaluator, "defaults", (1, 1))
    evaluator.changes_model = False
    with pytest.raises(AssertionError):
        EvaluatorSuite().test_splits_keep_the_rules(evaluator, "defaults", (1, 1))

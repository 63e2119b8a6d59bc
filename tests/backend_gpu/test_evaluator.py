"""Searches that meet the limits of the GPU's evaluator. The conformance suite has the rest."""

import pickle
from dataclasses import replace

import numpy as np

from hedgerow.testing.conformance.samples import assert_same_bits, feature_bins
from hedgerow.testing.conformance.searches import MIXED, draw_batch
from hedgerow.testing.reference_splits import ReferenceEvaluator
from hedgerow_gpu.evaluator import GpuEvaluator
from hedgerow_gpu.tuning import Tuning


def assert_same_splits(batch, evaluator=None):
    found = batch.evaluate(evaluator or GpuEvaluator())
    assert_same_bits(found.records, batch.evaluate(ReferenceEvaluator()).records)
    return found


def test_an_evaluator_that_has_been_used_can_be_pickled():
    evaluator, batch = GpuEvaluator(), draw_batch(MIXED, 1, 1)
    assert_same_splits(batch, evaluator)
    assert_same_splits(batch, pickle.loads(pickle.dumps(evaluator)))


def test_more_outputs_than_threads():
    bins = feature_bins([12, 9], categorical=[1, 0])
    assert assert_same_splits(draw_batch(bins, 300, 300, sizes=(200,))).gain[0] > 0


def test_equal_features_give_the_lowest_even_past_one_block_of_threads():
    one = draw_batch(feature_bins([6]), 1, 1)
    bins = replace(feature_bins([6] * 70), features=np.arange(5, 75, dtype=np.int32))
    copies = replace(one, bins=bins, sums=np.tile(one.sums, (1, 70, 1)))
    allowed = np.tile(np.arange(75) >= 36, (len(one.sums), 1))
    assert assert_same_splits(copies.having(allowed=allowed)).feature[0] == 36


def test_nodes_go_in_batches_when_scratch_memory_is_short():
    batch = draw_batch(MIXED, 2, 1)
    allowed = np.random.default_rng(0).random((len(batch.sums), len(MIXED))) < 0.5
    assert_same_splits(batch.having(allowed=allowed), GpuEvaluator(Tuning(search_bytes=1)))

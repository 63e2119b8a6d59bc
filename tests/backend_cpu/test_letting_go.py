"""A helper thread that comes late, or leaves late, holds nothing of the caller's."""

import weakref

import numpy as np

import hedgerow as hr
from hedgerow_cpu import threads


def test_a_dataset_lets_go_of_its_table_while_invitations_wait(monkeypatch):
    waiting = []
    monkeypatch.setattr(threads.helpers, "invite", lambda job, *_, **__: waiting.append(job))
    X = np.random.default_rng(0).normal(size=(20_000, 20))
    data, table = hr.Dataset(X, X[:, 0].copy()), weakref.ref(X)
    del X
    assert waiting
    assert table() is None
    assert len(data) == 20_000

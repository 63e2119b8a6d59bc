"""Tokens and scores against a plain loop, and the ridge solver against a direct one."""

import base64
import unicodedata
from itertools import islice, pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hedgerow as hr
from hedgerow._data.derived import TextScores, tokens
from hedgerow._train.deriving.ridge import Design, ridge_path
from support import tickets


def words_of(text):
    cut = tokens.cut_into_words([text])
    return [cut.distinct[code] for code in cut.codes[:-1]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't  STOP,\tx2!", ["don", "'", "t", "stop", ",", "x2", "!"]),
        ("ΟΔΟΣ İzmir Größe", ["οδοσ", "izmir", "größe"]),
        ("हिन्दी भाषा।", ["हिन्दी", "भाषा", "।"]),
        ("注文ok한국어 👍👍", ["注", "文", "ok한국어", "👍", "👍"]),
        ("a\0b\ud800", ["a", "b", "\ud800"]),
        ("Cafe\N{COMBINING ACUTE ACCENT}", ["café"]),
        (" \n", []),
    ],
)
def test_words(text, words):
    assert words_of(text) == words


def plain_score(scores, text):
    words = words_of(text)
    spaced = [f" {word} " for word in words]
    runs = [own[at : at + n] for own in spaced for n in (3, 4) for at in range(len(own) - n + 1)]
    rows = iter(np.frombuffer(base64.b64decode(scores.table), "<i2").reshape(-1, 2).tolist())
    found = []
    for known, own in [
        (scores.words, words),
        (scores.pairs, map(" ".join, pairwise(words))),
        (scores.runs, runs),
    ]:
        table = dict(zip(known, rows, strict=False))
        found += [table[token] for token in own if token in table]
    mass, weight = np.sum([[0, 0], *found], axis=0)
    return np.float32(weight * scores.units[0] / np.sqrt(max(mass, 1)))


def test_scores_are_the_sums_that_the_file_describes(monkeypatch):
    X, y = tickets(400)
    model = hr.BoostingRegressor(n_estimators=1, max_depth=1).fit(X[["note"]], y)
    (scores,) = (own for own in model.model_.schema.derived if isinstance(own, TextScores))
    assert all((scores.words, scores.pairs, scores.runs))
    texts = [*tickets(60, seed=1)[0].note.dropna(), "", "refunds", "my my my", "👍 x\0y", "order"]
    wanted = [plain_score(scores, text) for text in texts]
    assert scores.scores(texts)[0].tolist() == wanted
    monkeypatch.setattr(tokens, "_PIECE_CHARACTERS", 70)
    assert scores.scores(texts)[0].tolist() == wanted


@pytest.mark.parametrize("script", ["LATIN", "CYRILLIC", "ARABIC", "DEVANAGARI", "THAI", "CJK"])
def test_text_is_read_in_any_script(script):
    random = np.random.default_rng(0)
    alphabet = [chr(code) for code in range(0x4F00) if chr(code).isalpha()]
    alphabet = [own for own in alphabet if unicodedata.name(own, "").startswith(script)][:40]
    words = ["".join(random.choice(alphabet, 5)) for _ in range(40)]
    chosen, space = random.integers(40, size=(900, 5)), "" if script in ("THAI", "CJK") else " "
    X = pd.DataFrame({"text": [space.join(words[at] for at in row) for row in chosen]})
    y = (chosen < 5).any(axis=1)
    model = hr.BoostingClassifier(n_estimators=20, max_depth=2).fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.93


def test_the_ridge_path_ends_at_the_direct_solution():
    random = np.random.default_rng(0)
    parts, counts = (random.poisson(0.2, shape).astype(float) for shape in ((60, 30), (30, 20)))
    scales = random.random((60, 1)), random.random((20, 1))
    design = Design(scales[0], sparse.csr_array(parts), sparse.csr_array(counts), scales[1])
    labels, weights = random.normal(size=(60, 3)), random.random((60, 3))
    *_, (found, predicted) = islice(ridge_path(design, labels, weights, 0.5), 40)
    X = scales[0] * (parts @ counts) * scales[1].T
    for y, w, own in zip(labels.T, weights.T, found.T, strict=True):
        wanted = np.linalg.solve(X.T * w @ X + 0.5 * np.eye(20), X.T @ (w * y))
        np.testing.assert_allclose(own, wanted, atol=1e-5)
    np.testing.assert_allclose(predicted, X @ found, atol=1e-5)

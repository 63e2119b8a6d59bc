"""A graph makes the same features of raw cells as a model does, for seeded and awkward cells."""

import random
import unicodedata
from base64 import b64encode

import numpy as np
import pandas as pd
import pytest
from onnx import ModelProto, helper

from hedgerow._data import Feature, Schema, as_table
from hedgerow._data.derived import Calendar, DaysBetween, Length, Spelled, TextScores, tokens
from hedgerow._data.derived.dates import PARTS
from hedgerow._data.spellings import SPELLINGS
from hedgerow._data.zones import clock_changes
from hedgerow._train.deriving.fitting import _vocabulary
from hedgerow_interop.onnx import inputs
from hedgerow_interop.onnx.characters import Alphabet, characters_of, with_their_parts
from hedgerow_interop.onnx.graph import TEXT, Graph
from hedgerow_interop.onnx.writing import _COLUMNS_VERSIONS
from onnx_serving import session_of

#: Cases that lower or fold oddly, marks in several orders, compatibility forms and many scripts.
PIECES = [
    *"abcEKSZ019 .,!'-\t\n\0\x1c\x85\xa0\u200b\u200d\u3000",
    *"éÉñüÜßẞİıſΣσςΐᾳᾂǅǰﬁ²½№ÅÅΩK…Ａ１ｶﾞ٣۴५",
    *"\u0301\u0302\u0308\u0323\u0327\u0338\u0345\u0344\u093c\u3099\u1100\u1161\u11a8",
    *"приЖЁйשׁلاकक़िাোไทย่注文豈がかカ한가각😀𝐀𐐀=≠\uffff",
    *["the ", "Oslo", "Việt", "ậ", " 00", ".0", "ab", "  "],
]


def texts_of(chance, count, longest, pieces=PIECES):
    return ["".join(chance.choices(pieces, k=chance.randint(1, longest))) for _ in range(count)]


def respelled(chance, text):
    """The text in another case and normal form, and perhaps with padding or one more piece."""
    text = chance.choice([str.upper, str.lower, str.title, str])(text)
    text = unicodedata.normalize(chance.choice(["NFC", "NFD", "NFKC", "NFKD"]), text)
    before, after = (chance.choice(["", "", "", " ", "0", ".", ".0", *PIECES[:40:9]]) for _ in "ab")
    return before + text + after


def run_graph(build, feed):
    file = ModelProto(ir_version=_COLUMNS_VERSIONS[0])
    file.graph.name = "test"
    graph = Graph(file.graph, list(feed))
    values = build([graph.input(name, cells.dtype) for name, cells in feed.items()])
    for at, value in enumerate(values):
        graph.output(f"output {at}", value)
    file.opset_import.extend(helper.make_opsetid(*own) for own in _COLUMNS_VERSIONS[1].items())
    return session_of(file.SerializeToString()).run(None, feed)


def features_in_graph(schema, frame):
    def build(cells):
        used = set(range(len(schema.features)))
        found = inputs._own_features(cells, schema, used, False)
        return map((found | inputs._read_features(cells, schema, used)).get, sorted(used))

    return np.column_stack(run_graph(build, {name: frame[name].to_numpy() for name in frame}))


def check_same(found, wanted, cells):
    differ = ((found != wanted) & ~(np.isnan(found) & np.isnan(wanted))).reshape(len(cells), -1)
    assert not [(cells[at], found[at], wanted[at]) for at in np.flatnonzero(differ.any(1))[:5]]


def check_features(schema, **columns):
    frame = pd.DataFrame({name: pd.Series(own, dtype=own.dtype) for name, own in columns.items()})
    wanted = schema.encode(as_table(frame))
    check_same(features_in_graph(schema, frame), wanted, frame.to_numpy())
    return wanted


@pytest.mark.parametrize(("form", "apart"), [("NFC", "NFD"), ("NFKC", "NFKD")])
def test_normal_forms_are_unicodes_own(form, apart):
    special = [c for c in map(chr, range(0x30000)) if unicodedata.normalize(apart, c) != c]
    marks = [c for c in map(chr, range(0x30000)) if unicodedata.combining(c)]
    chance = random.Random(0)
    texts = [*special, *(unicodedata.normalize(apart, own) for own in special)]
    texts += [own + "".join(chance.choices(marks[:110], k=2)) for own in special[:2000]]
    texts += texts_of(chance, 3000, 6)
    entries = []

    def build(cells):
        alphabet = Alphabet(cells[0].graph, with_their_parts(set().union(*texts), apart))
        entries.extend(alphabet.entries)
        text = characters_of(cells[0])
        return alphabet.normalized(text._replace(items=alphabet.numbered(text.items)), form)

    numbers, owners = run_graph(build, {"text": np.array(texts, TEXT)})
    found = np.split(np.array(entries, TEXT)[numbers], np.flatnonzero(np.diff(owners)) + 1)
    assert ["".join(own[1:]) for own in found] == [unicodedata.normalize(form, t) for t in texts]


@pytest.mark.parametrize("seed", range(4))
def test_categories_are_found_by_any_spelling(seed):
    chance = random.Random(seed)
    pieces = [PIECES, list("0019. a"), chance.sample(PIECES, 12), PIECES][seed]
    levels = [
        sorted({*texts_of(chance, count, 4, pieces), *[""] * (seed == 3)}) for count in (60, 9)
    ]
    schema = Schema(
        tuple(Feature(n, "text", tuple(own)) for n, own in zip("ab", levels, strict=True))
    )
    cells = [respelled(chance, own) for own in chance.choices(levels[0] + levels[1], k=3000)]
    cells = np.array([own for own in cells + texts_of(chance, 1000, 3, pieces) if own], TEXT)
    codes = check_features(schema, a=cells, b=cells[::-1])[:, 0]
    is_exact = np.isin(cells, levels[0])
    assert min((~np.isnan(codes) & ~is_exact).sum(), np.isnan(codes).sum()) > 200


def test_numbers_are_categories_in_either_width():
    narrow, close = float(np.float32(0.7)), 0.3 + 1e-12
    levels = (-np.inf, -5, 0, 0.1, 0.3, close, narrow, 2**24 + 1, 2**60, np.inf)
    cells = np.array([*levels, *np.float32(levels), 0.7, 0.1 + 1e-12, -0.0, np.nan, 1e300, 4])
    codes = check_features(Schema((Feature("a", "number", levels),)), a=cells)
    assert codes[[13, 20, 22], 0].tolist() == [3, 6, 2]


@pytest.mark.parametrize("seed", range(5))
def test_text_scores_and_lengths_have_the_same_bits(seed, monkeypatch):
    monkeypatch.setattr(tokens, "MAX_CHARACTERS", 150)
    chance = random.Random(seed)
    pieces = PIECES if seed == 0 else [*chance.sample(PIECES, 15), " "]
    pieces = list("가각간나낚한하") if seed == 1 else pieces
    words = [*texts_of(chance, 150, 5, pieces), "x" * 32]
    seen = [" ".join(chance.choices(words, k=8)) for _ in range(300)]
    known, _ = _vocabulary(tokens.cut_into_words(seen), 2000)
    assert min(map(len, (known.words, known.pairs, known.runs))) > 10
    table = np.random.default_rng(seed).integers((1, -32767, -32767), 32767, (len(known), 3))
    scores = TextScores(
        *((0,), ("p", "q"), (1e-3, 0.7), 0.5, known.words, known.pairs, known.runs),
        table=b64encode(table.astype("<i2").tobytes()).decode(),
    )
    schema = Schema((Feature("a", "text", ("ab",), is_open=True),), (), (Length((0,)), scores))
    cells = [respelled(chance, own) for own in seen * 3] + texts_of(chance, 600, 9)
    cells += [*texts_of(chance, 30, 200, pieces), " ", "ab", "x" * 32, "x" * 33, "y" * 64]
    cells += [chance.choice(words) + chr(at) + chance.choice(words) for at in range(0, 0xD800, 29)]
    cells += [respelled(chance, own) for own in texts_of(chance, 300, 5, "가각갈나낙하함도돈 ")]
    check_features(schema, a=np.array(cells, TEXT))


NUMBER_PARTS = [
    ["", "", "", "-", "+", "(", "\N{MINUS SIGN}", " ", "$", "-$", "€ ", "$-", "(-", "\xa0", "x"],
    ["", "0", "7", "007", "1234", "1,234", "1.234", "1'234'567", "12,34,567", "1 234", "1_0", "٣٤"],
    ["", "", ".", ",", ".5", ",5", ".10", ".123456789", ",25", ".0000000000000000000"],
    [
        "",
        "",
        "",
        "e3",
        "E-2",
        "e+05",
        "e999",
        "e-999",
        "%",
        " months",
        ")",
        " kr.",
        "-",
        "e",
        *(
            "K",
            "m",
            " bn)",
            " Million",
            " MONTH",
            "nd",
            ",-",
            "%-",
            "\xa0k",
            " €",
            "\N{KELVIN SIGN}",
        ),
        "٣",
        "\n",
    ],
]
DAY_PARTS = [
    ["", "", "", "", "Mon, ", "tuesday ", " "],
    [
        "1",
        "02",
        "12",
        "13",
        "29",
        "31",
        "1st",
        "22ND",
        "Feb",
        "march",
        "SEPT",
        "2024",
        "1900",
        "0000",
    ],
    ["-", "/", ".", " ", ". "],
    ["2", "02", "12", "13", "29", "30", "3rd", "Jan", "February", "00"],
    ["-", "/", ".", " ", ", "],
    ["24", "68", "69", "29", "5", "2023", "2000", "1600", "9999", "0000", "123"],
]
ISO_PARTS = [
    ["2024-", "2026-", "1900-", "2020-", "0000-", "1969-"],
    [
        "02-29",
        "02-28",
        "12-31",
        "13-01",
        "04-31",
        "03",
        "00",
        "W01",
        "W53",
        "W53-7",
        "W10-1",
        "W00-8",
    ],
]
TIME_PARTS = [
    ["T", "t", " ", ", ", "_"],
    ["09", "9:30", "00:00", "12:05", "23:59:59", "24:00", "12:60", "10:15:61", "0930", "093015"],
    ["", "", "", ".5", ",25", ".123456789"],
    ["", "", "", "Z", "+01:00", "-0530", " +02", " PM", "am", " pm CET", " UTC", "+25:00", " mar"],
]


@pytest.mark.parametrize(
    ("spelling", "unit"),
    [
        *((spelling, "") for spelling in SPELLINGS),
        *(("decimal point", unit) for unit in ("$", "month", "k", "$%", "th")),
        *(("decimal comma", unit) for unit in ("kr", "€")),
    ],
)
def test_numbers_and_dates_are_read_from_text(spelling, unit):
    chance = random.Random(0)
    kinds = [DAY_PARTS, ISO_PARTS, DAY_PARTS + TIME_PARTS, ISO_PARTS + TIME_PARTS]
    kinds = [NUMBER_PARTS] if "decimal" in spelling else kinds
    cells = ["".join(map(chance.choice, chance.choice(kinds))) for _ in range(12_000)]
    if "decimal" in spelling:
        # Only numbers in the column's unit are read, and few of the cells above are in it.
        before, after = {"$": ("$", ""), "$%": ("$", "%")}.get(unit, ("", unit))
        figures = [["", "-", "+", " "], [before], *NUMBER_PARTS[1:3], [after, " " + after]]
        cells += ["".join(map(chance.choice, figures)) for _ in range(8_000)]
    cells += [
        "nan",
        "inf",
        "1" + "0" * 47,
        "1" + "0" * 48,
        " " * 60 + "5",
        *texts_of(chance, 300, 4),
    ]
    # As categories, dates that fit only the other order of day and month are no error.
    categories = tuple(sorted(set(cells)))
    column = Feature("a", "text", categories, is_open=True, spelling=spelling, unit=unit)
    frame = pd.DataFrame({"a": cells}, dtype=object)
    found = features_in_graph(Schema((column,), (), (Spelled((0,)),)), frame)[:, 1]
    wanted = np.array(list(map(column.read_text, cells)))
    assert 0.15 < np.isnan(wanted).mean() < 0.85
    # Past 15 figures, a number may differ in its last bits.
    is_long = np.array([sum(map(str.isdigit, own.rstrip("0"))) > 15 for own in cells])
    check_same(
        np.where(is_long & np.isclose(found, wanted, 5e-16, 0), wanted, found), wanted, cells
    )


@pytest.mark.parametrize("zone", [None, "Europe/Oslo", "Australia/Lord_Howe", "-03:30"])
def test_calendar_parts_follow_the_clocks_of_their_zone(zone):
    changes, offsets = clock_changes(zone)
    derived = Calendar((0,), PARTS, zone, changes, offsets), DaysBetween((0, 1))
    schema = Schema((Feature("a", "datetime"), Feature("b", "datetime")), (), derived)
    seconds = np.random.default_rng(0).uniform(-3e9, 5e9, 3000)
    seconds = np.concatenate([seconds, changes, np.subtract(changes, 1), [np.nan, 0]])
    found = features_in_graph(schema, pd.DataFrame({"a": seconds, "b": seconds[::-1]}))
    wanted = [*derived[0].compute(seconds), *derived[1].compute(seconds, seconds[::-1])]
    check_same(found[:, [1, 2, 3, 4, 6]], np.column_stack(wanted), seconds)

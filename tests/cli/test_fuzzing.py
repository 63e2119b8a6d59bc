"""Mutated files and settings: each is read, or refused by name.

HEDGEROW_FUZZ multiplies the number of tries.
"""

import os
import random
from contextlib import suppress

import pytest

import hedgerow as hr
from cli.helpers import read_for, shape_of
from hedgerow._params.checking import checked
from hedgerow.interfaces import DataError, ParameterError
from hedgerow_io.cli.settings import parse_settings
from hedgerow_io.reading.csv_layout import find_layout
from hedgerow_io.reading.options import ReadOptions

SCALE = int(os.environ.get("HEDGEROW_FUZZ", "1"))

CSV = 'x,when,c,y\n1.5,2024-01-02,a,1\n,2024-03-04,"b,c",0\n3,2024-05-06,a,1\n-4e2,,d,0\n'
LIBSVM = "1 1:0.5 3:2\n0,2 2:1 # note\n1 qid:3 1:-1e3 4:7\n"
SETTINGS = ["4", "0.1,0.9", "[auc, logloss]", '{"age": [-1, 1]}', "[[0, 1], [2]]", "(1,0,-1)"]
PIECES = [*",;\t|\"' \n\r:#.-+e0y[]{}()\\\0\ufeff\u00e9\u2028\u0663", "\r\n", "\n\n", ",,,", '""']
PIECES += ["NA", "nan", "inf", "1e999", "9" * 400, "2147483647", "4294967296", "1,234", "Total"]
PIECES += ["0000-00-00", "99999-01-01", "T25:61", "+01:00", "[" * 300, "-" * 9000, "1j", "b''"]


def mutated(text, chance):
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(text) + 1)
        stop = start + chance.choice([0, 0, 1, 1, 3, 12, 99])
        again = text[start:stop] * 2
        text = text[:start] + chance.choice([*PIECES, *[""] * 9, *[again] * 5]) + text[stop:]
    return text


def options(chance):
    choices = {"skip": [0, 1, 9], "skip_footer": [1, 9], "no_header": [True], "decimal": [","]}
    choices |= {"separator": [";", " ", "\\", "é", "\0"], "names": [tuple("abcy"), ("y",)]}
    return {name: chance.choice(choices[name]) for name in choices if chance.random() < 0.08}


@pytest.mark.parametrize(
    ("original", "name", "target", "tries"),
    [(CSV, "data.csv", ("y",), 60), (LIBSVM, "data.svm", (), 400)],
    ids=["csv", "libsvm"],
)
def test_a_mutated_file_is_read_or_refused_by_name(read, write, original, name, target, tries):
    shape = shape_of(read(original, name, target=target))
    n_read = 0
    for seed in range(tries * SCALE):
        chance = random.Random(seed)
        text, given = mutated(original, chance), options(chance) if target else {}
        with suppress(DataError):
            data = read(text, name, target=target, **given)
            assert data.features.shape[0] == len(data.targets)
            n_read += 1
        with suppress(DataError):
            given |= {"shift_index": None if target else chance.choice([None, -1, 0, 1])}
            features = read_for(write(text, name), shape, **given).features
            if not target:
                features.check_format()
    assert 0.05 < n_read / (tries * SCALE) < 0.95


def test_a_layout_is_found_or_refused_by_name():
    found = 0
    for seed in range(3000 * SCALE):
        chance = random.Random(seed)
        lines = mutated(mutated(CSV, chance), chance).splitlines(keepends=True)
        expected = chance.choice([(), ("y",), ("column2",), ("x", "absent")])
        with suppress(DataError):
            layout = find_layout(lines, ReadOptions(**options(chance)), expected)
            assert layout.names
            assert 0 <= layout.start <= len(lines)
            found += 1
    assert found > 1000 * SCALE


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
def test_a_mutated_setting_is_taken_or_refused_by_name():
    names, taken = (
        sorted(hr.BoostingRegressor().get_params() | hr.ForestClassifier().get_params()),
        0,
    )
    for seed in range(3000 * SCALE):
        chance = random.Random(seed)
        setting = f"{chance.choice(names)}={mutated(chance.choice(SETTINGS), chance)}"
        with suppress(ParameterError):
            ((name, value),) = parse_settings([setting], names).items()
            checked(name, value)
            taken += 1
    assert taken > 100 * SCALE


@pytest.mark.parametrize("index", [10**8, 2**31 - 1])
def test_an_index_past_the_limit_is_refused(read, index):
    with pytest.raises(DataError, match=f"index {index:,}, and the limit"):
        read(f"1 1:2\n0 {index}:1\n", "data.svm", target=())

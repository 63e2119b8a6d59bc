import pytest

from hedgerow.interfaces import ParameterError
from hedgerow_io.cli.settings import parse_settings


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("4", 4),
        ("1e-2", 0.01),
        ("False", False),
        ("true", True),
        ("none", None),
        ("reg:gamma", "reg:gamma"),
        ("0.1,0.9", [0.1, 0.9]),
        ("[auc, logloss]", ["auc", "logloss"]),
        ("[auc]", ["auc"]),
        ('{"age": -1}', {"age": -1}),
    ],
)
def test_values(typed, value):
    assert parse_settings([f"Max-Depth={typed}"], ["max_depth"]) == {"max_depth": value}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("max_dept=3", "Did you mean 'max_depth'"),
        ("max_depth", "NAME=VALUE"),
        ("min_split_gain=0.5", "Write --set gamma=0.5"),
        ("enable_categorical=true", "Leave it out"),
    ],
)
def test_faults(setting, message):
    with pytest.raises(ParameterError, match=message):
        parse_settings([setting], ["gamma", "max_depth"])

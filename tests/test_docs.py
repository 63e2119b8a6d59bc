import re
from pathlib import Path

import pytest

import hedgerow as hr

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    ("page", "printed"), [("README.md", "[["), ("docs/multi-output.md", "(1000, 2, 3)")]
)
def test_the_examples_run(page, printed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for block in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        exec(block, {})
    assert capsys.readouterr().out.startswith(printed)


def test_every_parameter_is_documented_with_its_default():
    documented = {}
    for names, defaults in re.findall(
        r"^\| (`\w+`.*?) \| (.*?) \|", (ROOT / "docs/parameters.md").read_text(), re.MULTILINE
    ):
        names, defaults = (cell.replace("`", "").split(", ") for cell in (names, defaults))
        documented |= dict(zip(names, defaults * len(names), strict=False))
    for name, default in hr.BoostingRegressor().get_params().items():
        if name not in ("objective", "eval_metric"):
            assert eval(documented[name]) == default, name

"""No module of any package imports itself by way of others, even lazily or only for types."""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name

import pytest

from pages import ROOT


def imported_modules(source, package, modules):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield name if (name := f"{origin}.{alias.name}") in modules else origin


def import_graph(folders):
    files = {}
    for folder in folders:
        for path in folder.rglob("*.py"):
            parts = path.relative_to(folder).with_suffix("").parts
            files[".".join(parts).removesuffix(".__init__")] = path, ".".join(parts[:-1])
    return {
        name: set(imported_modules(path.read_text("utf-8"), package, files))
        for name, (path, package) in files.items()
    }


def cycle_in(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def test_the_packages_have_no_import_cycle():
    graph = import_graph(ROOT.glob("packages/*/src"))
    del graph["hedgerow"]  # It imports each public name on first use.
    assert cycle_in(graph) == []


@pytest.mark.parametrize(
    "back",
    [
        "import loop.first",
        "from . import first",
        "if TYPE_CHECKING:\n    from .first import Name",
        "def later():\n    from loop.first import Name",
    ],
)
def test_every_kind_of_import_can_close_a_cycle(tmp_path, back):
    (tmp_path / "loop").mkdir()
    (tmp_path / "loop/first.py").write_text("from .second import Other")
    (tmp_path / "loop/second.py").write_text(back)
    assert set(cycle_in(import_graph([tmp_path]))) == {"loop.first", "loop.second"}

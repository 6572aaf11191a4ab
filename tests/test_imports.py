"""Imports run one way: bench, export, train, infer. No module imports itself by way of others."""

import ast
from functools import cache
from graphlib import TopologicalSorter
from importlib.util import find_spec
from pathlib import Path

import pytest

ORDER = ["sba_infer", "sba_train", "sba_export", "sba_bench"]

pytestmark = pytest.mark.slow


@cache
def imports():
    """What each of our modules imports, also inside functions."""
    paths = {}
    for package in ORDER:
        folder = Path(find_spec(package).origin).parent
        for path in folder.rglob("*.py"):
            parts = path.relative_to(folder.parent).with_suffix("").parts
            paths[".".join(parts).removesuffix(".__init__")] = path

    def imported(path):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                for name in (f"{node.module}.{alias.name}" for alias in node.names):
                    yield name if name in paths or name == "sba_infer._native" else node.module

    return {module: set(imported(path)) for module, path in paths.items()}


def is_in(module, package):
    return f"{module}.".startswith(f"{package}.")


@pytest.mark.parametrize(
    ("package", "barred"),
    [
        ("sba_infer", [*ORDER[1:], "torch"]),
        ("sba_train", ORDER[2:]),
        ("sba_export", ORDER[3:]),
        ("sba_infer.search", ["sba_infer.data", "sba_infer.jobs"]),
        ("sba_infer.grouping", ["sba_infer.data", "sba_infer.jobs"]),
    ],
)
def test_a_package_imports_none_that_comes_after_it(package, barred):
    own = {module: names for module, names in imports().items() if is_in(module, package)}
    assert len(own) > 3
    found = [(m, name) for m in own for name in own[m] for other in barred if is_in(name, other)]
    assert found == []


def test_there_is_no_cycle():
    assert set(TopologicalSorter(imports()).static_order()) >= imports().keys()

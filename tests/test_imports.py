"""Imports run one way: bench, export, train, infer."""

import ast
from importlib import import_module
from pathlib import Path

import pytest

ORDER = ["sba_infer", "sba_train", "sba_export", "sba_bench"]


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


@pytest.mark.slow
@pytest.mark.parametrize("package", ORDER[:-1])
def test_a_package_imports_none_that_comes_after_it(package):
    barred = {*ORDER[ORDER.index(package) + 1 :], *["torch"] * (package == "sba_infer")}
    files = list(Path(import_module(package).__file__).parent.rglob("*.py"))
    assert len(files) > 5
    assert [(path, name) for path in files for name in imported(path) if name in barred] == []

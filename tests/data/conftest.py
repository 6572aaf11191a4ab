from collections.abc import Callable
from pathlib import Path

import pytest


@pytest.fixture
def saved(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Callable[[str | bytes], str]:
    """Save content as "data", a name that says nothing about its format."""
    monkeypatch.chdir(tmp_path)

    def save(content: str | bytes) -> str:
        Path("data").write_bytes(content.encode() if isinstance(content, str) else content)
        return "data"

    return save


@pytest.fixture
def workbook(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")

    def save(merged=(), hidden=None, **sheets):
        book = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            sheet.sheet_state = "hidden" if title == hidden else "visible"
            for row in rows:
                sheet.append(row)
            for cells in merged:
                sheet.merge_cells(cells)
        book.save(tmp_path / "book")
        return tmp_path / "book"

    return save

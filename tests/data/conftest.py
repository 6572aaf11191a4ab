from pathlib import Path

import pytest


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Saves content, by default under a name that says nothing about its format."""
    monkeypatch.chdir(tmp_path)

    def save(content, name="data"):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return save


@pytest.fixture
def workbook(tmp_path):
    """Saves sheets of rows. `edit` may change the last sheet first."""
    openpyxl = pytest.importorskip("openpyxl")

    def save(edit=lambda sheet: None, **sheets):
        book = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        edit(sheet)
        book.save(tmp_path / "book")
        return tmp_path / "book"

    return save


@pytest.fixture
def records():
    """Reads a file's whole rows, as the commands that carry them do."""
    from sba_infer.data.faq import Faq
    from sba_infer.data.records import Records
    from sba_infer.data.table import ReadOptions, open_table

    def read(path, visible_only=False, **options):
        needs = {"prose": True, "whole_rows": True, "visible_only": visible_only}
        with open_table(path, ReadOptions(**options), **needs) as table:
            faq = Faq(table)
            return Records(table, faq.question, faq.rows())

    return read


@pytest.fixture
def fields(records):
    def read(path, **options):
        found = records(path, **options)
        return [found.fields(position) for position in range(len(found.rows))]

    return read

"""What an evaluation found, in the one form from which it is printed and reported."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sba_infer.evaluation.metrics import Metrics

Row = dict[str, Any]


class Listing(NamedTuple):
    """A table for people, whose rows go by its headings."""

    title: str
    rows: list[Row]
    texts: Sequence[Sequence[str]]  # of each mistake, whose attention a report draws


@dataclass
class Findings:
    figures: Metrics
    details: dict[str, Any] = field(default_factory=dict)  # what JSON has beside the figures
    listings: list[Listing] = field(default_factory=list)
    drawn: list[str] = field(default_factory=list)  # the HTML that a report has above the listings
    advice: list[str] = field(default_factory=list)

    def show(self, title: str, rows: list[Row], texts: Sequence[Sequence[str]] = ()) -> None:
        """Adds a listing if there are rows. It has a column of conflicts only if there are any."""
        if not any(row.get("conflict") for row in rows):
            rows = [{k: v for k, v in row.items() if k != "conflict"} for row in rows]
        if rows:
            self.listings.append(Listing(title, rows, texts))

    def as_json(self) -> Any:
        return _with_objects(self.figures | self.details)


def marked(rows: list[Row], key: str, in_use: float, mark: str) -> list[Row]:
    """Adds a column with no heading, which marks the threshold or the floor that is in use."""
    return [row | {"": mark if row[key] == in_use else ""} for row in rows]


def _with_objects(value: Any) -> Any:
    """Turns named tuples into dicts, since json would write them as lists."""
    if isinstance(value := value._asdict() if hasattr(value, "_asdict") else value, dict):
        return {name: _with_objects(inner) for name, inner in value.items()}
    return list(map(_with_objects, value)) if isinstance(value, list) else value

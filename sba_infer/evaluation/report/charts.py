"""Charts as inline SVG. Each draws a summary, whose size does not grow with the data."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sba_infer.evaluation.metrics import Numbers
from sba_infer.evaluation.report.markup import section
from sba_infer.evaluation.thresholds import Curve

_WIDTH, _HEIGHT = 480, 320
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 464, 12, 276
_BINS = 40
_CURVE_POINTS = 400
_GRADE_BANDS = 10

Span = tuple[float, float]
Points = Mapping[str, Mapping[str, Any]]  # a threshold with its precision and recall, by CSS class


class _Chart:
    """A pair of axes, on which shapes are placed in the data's units. `kind` is a CSS class."""

    def __init__(self, x_name: str, x_span: Span, y_name: str, y_span: Span) -> None:
        self._name = f"{y_name} by {x_name}"
        self._x_span, self._y_span = x_span, y_span
        self._legend: list[str] = []
        self._shapes = [
            f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_HEIGHT - 6}">{x_name}</text>',
            f'<text transform="translate(12 {(_TOP + _BOTTOM) / 2}) rotate(-90)">{y_name}</text>',
        ]
        for x in _ticks(*x_span):
            self._shapes.append(f'<text x="{self._x(x)}" y="{_BOTTOM + 18}">{x:g}</text>')
        for y in _ticks(*y_span):
            self.line("grid", x_span, (y, y))
            self._shapes.append(f'<text class="y" x="{_LEFT - 8}" y="{self._y(y)}">{y:g}</text>')

    def line(self, kind: str, xs: Numbers | Span, ys: Numbers | Span) -> None:
        points = " ".join(f"{self._x(x)},{self._y(y)}" for x, y in zip(xs, ys, strict=True))
        self._shapes.append(f'<polyline class="{kind}" points="{points}"/>')

    def dot(self, kind: str, x: float, y: float) -> None:
        self._shapes.append(f'<circle class="{kind}" cx="{self._x(x)}" cy="{self._y(y)}" r="5"/>')

    def key(self, kind: str, name: str) -> None:
        self._legend.append(f'<span class="{kind}">{name}</span>')

    def html(self) -> str:
        return (
            f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{self._name}">'
            f'{"".join(self._shapes)}</svg><p class="legend">{"".join(self._legend)}</p>'
        )

    def _x(self, x: float) -> str:
        return f"{np.interp(x, self._x_span, (_LEFT, _RIGHT)):.1f}"

    def _y(self, y: float) -> str:
        return f"{np.interp(y, self._y_span, (_BOTTOM, _TOP)):.1f}"


def of_labels(scores: Numbers, labels: Numbers, curve: Curve | None, points: Points) -> str:
    """The charts of pairs that are labelled 0 and 1."""
    drawn = section("Scores by label", _distributions(scores, labels, points))
    if curve:
        drawn += section("Precision and recall", _curve(curve, float(labels.mean()), points))
    return f'<div class="charts">{drawn}</div>'


def _distributions(scores: Numbers, labels: Numbers, points: Points) -> str:
    """Each label's scores as shares of its own pairs, so that a rare label shows too."""
    marks = {kind: point["threshold"] for kind, point in points.items()}
    span = _score_span(min(float(scores.min()), *marks.values()))
    edges = np.linspace(*span, _BINS + 1)
    groups = {label: scores[labels == label] for label in np.unique(labels)}
    shares = {label: 100 * np.histogram(own, edges)[0] / len(own) for label, own in groups.items()}
    top = 1.08 * max(share.max() for share in shares.values())

    chart = _Chart("score", span, "% of the label's pairs", (0, top))
    for label, share in shares.items():
        kind, name = ("same", "match") if label else ("different", "no match")
        chart.line(f"area {kind}", edges.repeat(2), np.pad(share.repeat(2), 1))
        chart.key(kind, f"{name} ({len(groups[label]):,})")
    for kind, threshold in marks.items():
        chart.line(f"mark {kind}", (threshold, threshold), (0, top))
        chart.key(kind, f"{kind} threshold")
    return chart.html()


def _curve(curve: Curve, chance: float, points: Points) -> str:
    chart = _Chart("recall", (0, 1), "precision", (0, 1))
    steps = curve.recall.searchsorted(np.linspace(0, curve.recall[-1], _CURVE_POINTS))
    cuts = np.unique([*steps, len(curve.recall) - 1])
    # It is drawn in steps, as no threshold gives the figures on a slope between two points.
    recalls = np.append(0, curve.recall[cuts].repeat(2)[:-1])
    chart.line("curve same", recalls, curve.precision[cuts].repeat(2))
    chart.line("mark chance", (0, 1), (chance, chance))
    chart.key("chance", "guessing")
    for kind, point in points.items():
        if point["precision"] is not None:
            chart.dot(kind, point["recall"], point["precision"])
            chart.key(kind, f"{kind} threshold")
    return chart.html()


def of_grades(scores: Numbers, labels: Numbers) -> str:
    """A box plot for each grade, or for each band of grades if there are many."""
    grades, group = np.unique(labels, return_inverse=True)
    low, high = float(grades[0]), float(grades[-1])
    step = (high - low) / _GRADE_BANDS or 1
    if len(grades) > _GRADE_BANDS + 1:
        group = np.rint((labels - low) / step)
        grades = low + step * np.arange(_GRADE_BANDS + 1)

    span = _score_span(float(scores.min()))
    chart = _Chart("label", (low - step, high + step), "score", span)
    for number, grade in enumerate(grades):
        if len(own := scores[group == number]):
            p5, p25, median, p75, p95 = np.percentile(own, (5, 25, 50, 75, 95))
            chart.line("curve same", (grade, grade), (p5, p95))
            chart.line("box same", (grade, grade), (p25, p75))
            chart.dot("stored", grade, median)
    chart.key("stored", "median")
    chart.key("same", "the middle 50% and 90% of the scores")
    return f'<div class="charts">{section("Scores by grade", chart.html())}</div>'


def _score_span(lowest: float) -> Span:
    return min(math.floor(10 * lowest), 9) / 10, 1


def _ticks(low: float, high: float) -> list[float]:
    """At most eight round numbers."""
    unit = 10.0 ** math.floor(math.log10((high - low) / 7))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= (high - low) / 7)
    first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
    return [step * number for number in range(first, last + 1)]

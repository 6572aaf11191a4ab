"""Pieces of HTML. Whatever came from the user goes through `escaped`, which also bounds it."""

import html
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from sba_infer.cli.output import cell
from sba_infer.evaluation.findings import shortened

_MAX_TOKENS = 128
_NAME_LENGTH = 40
_FIGURE_NAMES = {
    "f1": "F1",
    "auc": "AUC",
    "macro_f1": "Macro-F1",
    "top_1": "Top-1",
    "top_5": "Top-5",
}


def escaped(value: object, length: int = 200) -> str:
    return html.escape(cell(shortened(value, length) if isinstance(value, str) else value))


def note(text: str) -> str:
    return f'<p class="note">{escaped(text)}</p>'


def section(title: str, *parts: str) -> str:
    return "\n".join([f"<section><h2>{escaped(title)}</h2>", *parts, "</section>"])


def tiles(figures: Mapping[str, float | None]) -> str:
    shown = (
        f"<div><dt>{_FIGURE_NAMES.get(name, name.capitalize().replace('_', ' '))}</dt>"
        f"<dd>{f'{value:,}' if isinstance(value, int) else cell(value)}</dd></div>"
        for name, value in figures.items()
        if value is not None
    )
    return f'<dl class="tiles">{"".join(shown)}</dl>'


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    body = (
        f"<th>{escaped(name, _NAME_LENGTH)}" + "".join(f"<td>{escaped(value)}" for value in values)
        for name, *values in rows
    )
    return _table("figures", header, body)


def confusion_table(labels: Sequence[str], counts: Counter[tuple[str, str]]) -> str:
    """A row for each of `labels`. Predictions of any other class share the last column."""
    totals: Counter[str] = Counter()
    for (label, _), count in counts.items():
        totals[label] += count
    rest = {label: totals[label] - sum(counts[label, g] for g in labels) for label in labels}
    has_rest = any(rest.values())

    def shaded(label: str, count: int, right: bool) -> str:
        if not count:
            return '<td class="none">·'
        kind, share = "right" if right else "wrong", count / totals[label]
        return f'<td class="{kind}" style="--heat:{share**0.5:.2f}">{count:,}'

    body = (
        f"<th>{escaped(label, _NAME_LENGTH)}"
        + "".join(shaded(label, counts[label, guess], guess == label) for guess in labels)
        + (shaded(label, rest[label], False) if has_rest else "")
        for label in labels
    )
    return _table("confusion", ["", *labels, *["(others)"] * has_rest], body)


def heat_map(text: str, weights: Sequence[tuple[str, float]]) -> str:
    """The text as written, above its tokens. The token with the most attention is the darkest."""
    most = max((weight for _, weight in weights), default=1)
    tokens = "".join(
        f'<span style="--heat:{weight / most:.2f}" title="{weight:.3f}">'
        f"{escaped(token, _NAME_LENGTH)}</span>"
        for token, weight in weights[:_MAX_TOKENS]
    )
    more = "…" * (len(weights) > _MAX_TOKENS)
    return f'<div><p>{escaped(text)}</p><p class="tokens">{tokens}{more}</p></div>'


def mistake(number: float, facts: Sequence[str], heat_maps: Iterable[str]) -> str:
    details = "".join(f"<small>{escaped(fact, 2 * _NAME_LENGTH)}</small>" for fact in facts)
    return f"<article><header><b>{cell(number)}</b>{details}</header>{''.join(heat_maps)}</article>"


def _table(kind: str, header: Sequence[str], rows: Iterable[str]) -> str:
    head = "".join(f"<th>{escaped(name, _NAME_LENGTH)}" for name in header)
    body = "".join(f"\n<tr>{row}" for row in rows)
    return f'<div class="wide"><table class="{kind}"><thead><tr>{head}<tbody>{body}</table></div>'

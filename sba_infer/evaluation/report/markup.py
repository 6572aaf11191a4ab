"""Pieces of HTML. Whatever came from the user goes through `escaped`, which also bounds it."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from sba_infer.evaluation.metrics import Share

_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MAX_TOKENS, _MAX_CLASSES = 128, 20
_NAME_LENGTH = 40
_FIGURE_NAMES = {"auc": "AUC", "min_score": "Floor", "off_topic_answered": "Off topic, answered"}


def shortened(value: object, length: int = 200) -> object:
    is_long = isinstance(value, str) and len(value) > length
    return str(value)[: length - 1] + "…" if is_long else value


def escaped(value: object, length: int = 200) -> str:
    if isinstance(value, Share):
        return f"{value.count:,} of {value.total:,} <small>{value:.0%}</small>"
    if isinstance(value, int | float | None):
        return "-" if value is None else format(value, "," if isinstance(value, int) else ".4f")
    lines = html.escape(str(shortened(str(value), length))).splitlines()
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", "<br>".join(lines))


def note(text: str) -> str:
    return f'<p class="note">{escaped(text)}</p>'


def section(title: str, *parts: str) -> str:
    return "\n".join([f"<section><h2>{escaped(title)}</h2>", *parts, "</section>"])


def tiles(figures: Mapping[str, float | None]) -> str:
    shown = (
        f"<div><dt>{_heading(name)}</dt><dd>{escaped(value)}</dd></div>"
        for name, value in figures.items()
        if value is not None
    )
    return f'<dl class="tiles">{"".join(shown)}</dl>'


def table(rows: Sequence[Mapping[str, object]]) -> str:
    """Columns of texts stand on the left. A column with no heading marks the row that is in use."""
    kinds = {name: " class=text" * isinstance(value, str) for name, value in rows[0].items()}
    body = ("".join(f"<td{kinds[name]}>{escaped(row[name])}" for name in row) for row in rows)
    return _table("figures", (f"<th{kinds[name]}>{_heading(name)}" for name in kinds), body)


def confusion(counts: Counter[tuple[str, str]]) -> str:
    """Takes counts by label and prediction. All but the largest classes share the last column."""
    totals: Counter[str] = Counter()
    for (label, guess), count in sorted(counts.items()):
        totals[label] += count
        totals[guess] += 0
    labels = sorted(label for label, _ in totals.most_common(_MAX_CLASSES))
    rest = {label: totals[label] - sum(counts[label, g] for g in labels) for label in labels}
    has_rest, remark = any(rest.values()), "Rows are labels, and columns are predictions."
    if len(totals) > _MAX_CLASSES:
        remark += f" These are the {_MAX_CLASSES} largest of {len(totals):,} classes."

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
    header = (
        f"<th>{escaped(name, _NAME_LENGTH)}" for name in ["", *labels, *["(others)"] * has_rest]
    )
    return section("Confusion", note(remark), _table("confusion", header, body))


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


def mistake(row: Mapping[str, object], heat_maps: Iterable[str]) -> str:
    """The row's first value heads it, and its texts are left to the heat maps."""
    (_, number), *facts = row.items()
    details = "".join(
        f"<small><i>{name}</i> {escaped(value)}</small>"
        for name, value in facts
        if value and not name.startswith(("text", "query"))
    )
    header = f"<header><b>{escaped(number)}</b>{details}</header>"
    return f"<article>{header}{''.join(heat_maps)}</article>"


def _heading(name: str) -> str:
    return escaped(_FIGURE_NAMES.get(name) or name.capitalize().replace("_", " "))


def _table(kind: str, header: Iterable[str], rows: Iterable[str]) -> str:
    head, body = "".join(header), "".join(f"<tr>\n{row}" for row in rows)
    return f'<div class="wide"><table class="{kind}"><thead><tr>{head}<tbody>{body}</table></div>'

"""The kept results as Markdown tables and as plots."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev

from matplotlib.figure import Figure

from sba_bench.accuracy.plan import NATIVE, Run
from sba_bench.timing import Figures
from sba_infer.storage import new_file

Grouped = dict[tuple[str, str], list[Figures]]  # by data set and model, a result for each seed

_QUALITY = {"Accuracy": "accuracy", "F1": "f1", "Pearson r": "pearson", "AUC": "auc"}
_KINDS = ("negation", "opposite", "number", "swap")
_COLUMNS = {
    "untrained": {
        "STS-B English": "stsb-en",
        "STS-B Chinese": "stsb-zh",
        "LCQMC": "lcqmc",
        "Translation": "translation",
    },
    "faq": {"Top-1": "top_1", "STS-B after it": "spearman", "Minutes": "minutes"},
    "comparison": {**_QUALITY, "Top 10": "recall_at_10", "Training accuracy": "training_accuracy"},
    "defaults": {
        **_QUALITY,
        "Spearman": "spearman",
        "Top 10": "recall_at_10",
        "Macro-F1": "macro_f1",
        "Tokens": "tokens",
        "CPU minutes": "cpu_minutes",
    },
}
_PROBED = ("atec", "quora", "lcqmc")
_PROBES = {kind.capitalize(): kind for kind in ("negation", "number", "swap", "paraphrase")}


def grouped(results: dict[Run, Figures], table: str) -> Grouped:
    rows = defaultdict(list)
    for run, result in results.items():
        if run.table == table:
            rows[run.data, run.label].append(result)
    return dict(sorted(rows.items(), key=lambda item: item[0][0]))


def tables(results: dict[Run, Figures]) -> str:
    probed = {k: v for k, v in grouped(results, "comparison").items() if k == ("atec", "MiniLM")}
    probed |= {k: v for k, v in grouped(results, "defaults").items() if k[0] in _PROBED}
    parts = [(table, grouped(results, table), columns) for table, columns in _COLUMNS.items()]
    for probes in ("contrasts", "probes"):
        columns = {f"{k}, {lang}": f"{probes} {lang} {k}" for lang in ("en", "zh") for k in _KINDS}
        parts.append((f"{probes} ranked right", grouped(results, "untrained"), columns))
    parts.append(("share of probes called a match", dict(sorted(probed.items())), _PROBES))
    return "\n".join(f"## {title.capitalize()}\n\n{_table(r, c)}" for title, r, c in parts if r)


def _table(rows: Grouped, columns: dict[str, str]) -> str:
    lines = [["Set", "Model", *columns], ["---"] * (len(columns) + 2)]
    lines += [[*key, *(_cell(found, c) for c in columns.values())] for key, found in rows.items()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _cell(results: list[Figures], key: str) -> str:
    """The mean over the seeds, and their standard deviation."""
    values = [result[key] for result in results if result.get(key) is not None]
    if not values:
        return ""
    mean = f"{fmean(values):.{1 if key in ('tokens', 'minutes', 'cpu_minutes') else 3}f}"
    return f"{mean} ± {stdev(values):.3f}" if len(values) > 1 else mean


def plot(rows: Grouped, speeds: dict[str, dict[str, float]], path: Path) -> None:
    """For each data set, the training curves of the first seed, and quality against speed."""
    figure = Figure(figsize=(12, 4.2 * len(speeds)), layout="constrained")
    for row, data in zip(figure.subfigures(len(speeds), squeeze=False).flat, speeds, strict=True):
        curves, front = row.subplots(1, 2)
        models = {label: found for (name, label), found in rows.items() if name == data}
        for number, (label, found) in enumerate([*models.items(), (NATIVE, models["SBA"])]):
            style = {"label": label, "color": f"C{number}", "marker": "os^vD<>pP*"[number % 10]}
            if label != NATIVE and (history := found[0].get("history")):
                curves.plot(range(1, len(history) + 1), [e["auc"] for e in history], **style)
            if rate := speeds[data].get(label):
                front.plot(rate, fmean(r["auc"] for r in found), ls="", ms=9, **style)
        curves.set(title=f"{data}: training", xlabel="Epoch", ylabel="Validation AUC")
        curves.locator_params(axis="x", integer=True)
        front.set(title=f"{data}: quality against speed", ylabel="Test AUC", xscale="log")
        front.set_xlabel("Texts a second on one thread")
        for axes in (curves, front):
            axes.grid(alpha=0.3)
            axes.legend(fontsize="small")
    with new_file(path) as file:
        figure.savefig(file, format="png", dpi=90)

"""The kept results as Markdown tables."""

from collections import defaultdict
from statistics import fmean, stdev

from sba_bench.accuracy.plan import Run
from sba_bench.timing import Figures

Grouped = dict[tuple[str, str], list[Figures]]  # by data set and model, a result for each seed

_QUALITY = {"Accuracy": "accuracy", "F1": "f1", "Pearson r": "pearson", "AUC": "auc"}
_COLUMNS = {
    "untrained": {
        "STS-B English": "stsb-en",
        "STS-B Chinese": "stsb-zh",
        "LCQMC": "lcqmc",
        "Translation": "translation",
    },
    "faq": {"Top-1": "top_1", "STS-B after it": "spearman", "CPU minutes": "cpu_minutes"},
    "comparison": {**_QUALITY, "Top 10": "recall_at_10", "Training accuracy": "training_accuracy"},
    "defaults": {
        **_QUALITY,
        "Accuracy, checks off": "accuracy_unchecked",
        "F1, checks off": "f1_unchecked",
        "Spearman": "spearman",
        "Top 10": "recall_at_10",
        "Macro-F1": "macro_f1",
        "CPU minutes": "cpu_minutes",
    },
}


def tables(results: dict[Run, Figures]) -> str:
    found: dict[str, Grouped] = defaultdict(lambda: defaultdict(list))
    for run, result in sorted(results.items(), key=lambda item: item[0].data):
        found[run.table][run.data, run.label].append(result)
    return "\n".join(f"## {name}\n\n{_table(rows, _COLUMNS[name])}" for name, rows in found.items())


def _table(rows: Grouped, columns: dict[str, str]) -> str:
    lines = [["Set", "Model", *columns], ["---"] * (len(columns) + 2)]
    lines += [[*key, *(_cell(found, c) for c in columns.values())] for key, found in rows.items()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _cell(results: list[Figures], key: str) -> str:
    """The mean over the seeds, and their standard deviation."""
    values = [result[key] for result in results if result.get(key) is not None]
    if not values:
        return ""
    mean = f"{fmean(values):.{1 if key == 'cpu_minutes' else 3}f}"
    return f"{mean} ± {stdev(values):.3f}" if len(values) > 1 else mean

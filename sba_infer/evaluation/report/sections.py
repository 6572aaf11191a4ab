"""What the report of an evaluation holds. Every list is capped, so that the file stays small."""

from collections.abc import Iterator

from sba_infer.evaluation import findings
from sba_infer.evaluation.classes import ClassEvaluation
from sba_infer.evaluation.pairs import PairEvaluation
from sba_infer.evaluation.report import charts, markup
from sba_infer.evaluation.report.markup import escaped, note, section
from sba_infer.model import Model

_MAX_MISTAKES = 25
_MAX_ROWS = 100
_MAX_CONFUSED = 20


def sections(model: Model, found: findings.Evaluation) -> Iterator[str]:
    yield markup.tiles(found.figures)
    if isinstance(found, PairEvaluation):
        yield from _of_pairs(model, found)
    elif isinstance(found, ClassEvaluation):
        yield _confusion(found)
    for listing in findings.listings(found):
        title, header, rows, texts = listing
        most = _MAX_MISTAKES if texts else _MAX_ROWS
        remark = [note(f"These are {most} of {len(rows):,}.")] * (len(rows) > most)
        if texts:
            yield section(title, *remark, *_mistakes(model, listing))
        else:  # only classes are so many, and their last column is their size
            kept = sorted(rows, key=lambda row: -row[-1])[:most] if remark else rows
            yield section(title, *remark, markup.table(header, kept))


def _of_pairs(model: Model, found: PairEvaluation) -> Iterator[str]:
    if found.choice:
        yield section(
            f"A threshold for precision {found.choice.min_precision}",
            *(f"<p>{escaped(line)}</p>" for line in findings.advice(model, found.choice)),
        )
    yield '<div class="charts">'
    if found.graded:
        yield section("Scores by grade", charts.scores_by_grade(found))
    else:
        yield section("Scores by label", charts.score_distributions(found))
    if found.curve:
        yield section("Precision and recall", charts.precision_recall_curve(found, found.curve))
    yield "</div>"


def _confusion(found: ClassEvaluation) -> str:
    labels = sorted(found.classes, key=lambda label: -found.classes[label]["count"])
    remark = "Rows are labels, and columns are predictions."
    if len(labels) > _MAX_CONFUSED:
        remark += f" These are the {_MAX_CONFUSED} largest of {len(labels):,} classes."
    table = markup.confusion_table(sorted(labels[:_MAX_CONFUSED]), found.confusion)
    return section("Confusion", note(remark), table)


def _mistakes(model: Model, listing: findings.Listing) -> Iterator[str]:
    _, (number, *names), rows, texts = listing
    yield note(f"The number is the {number}. The stronger a word's colour, the more it counted.")
    for (first, *values), drawn in zip(rows[:_MAX_MISTAKES], texts, strict=False):
        named = zip(names, values, strict=True)
        facts = {name: v for name, v in named if v and not name.startswith(("text", "query"))}
        yield markup.mistake(first, facts, (markup.heat_map(t, model.explain(t)) for t in drawn))

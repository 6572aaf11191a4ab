"""What a report holds. Every list is capped, so that the file stays small."""

from collections.abc import Iterator, Sequence

from sba_infer.evaluation import ClassEvaluation, PairEvaluation, findings
from sba_infer.evaluation.report import charts, markup
from sba_infer.evaluation.report.markup import escaped, note, section
from sba_infer.evaluation.search import SearchEvaluation
from sba_infer.model import Model

_MAX_MISTAKES = 25
_MAX_CLASSES = 100
_MAX_CONFUSED = 20


def pair_sections(model: Model, found: PairEvaluation) -> Iterator[str]:
    yield markup.tiles(found.figures)
    if found.choice:
        yield section(
            f"A threshold for precision {found.choice.min_precision}",
            *(f"<p>{escaped(line)}</p>" for line in findings.advice(found.choice)),
        )
    yield '<div class="charts">'
    if found.graded:
        yield section("Scores by grade", charts.scores_by_grade(found))
    else:
        yield section("Scores by label", charts.score_distributions(found))
    if found.curve:
        yield section("Precision and recall", charts.precision_recall_curve(found, found.curve))
    yield "</div>"

    for title, rows in findings.titled_mistakes(found):
        entries = []
        for row in rows[:_MAX_MISTAKES]:
            facts = [f"labelled {row.label:g}", *[f"ranks as {row.predicted:g}"] * found.graded]
            heat_maps = (markup.heat_map(t, model.explain(t)) for t in (row.text1, row.text2))
            entries.append(markup.mistake(row.score, facts, heat_maps))
        yield _mistakes(title, "score", entries, len(rows))


def class_sections(model: Model, found: ClassEvaluation) -> Iterator[str]:
    yield markup.tiles(found.figures)
    labels, remark = _largest_classes(found, _MAX_CLASSES)
    rows = [(label, *found.classes[label].values()) for label in labels]
    yield section("Classes", *map(note, remark), markup.table(findings.CLASS_COLUMNS, rows))

    labels, remark = _largest_classes(found, _MAX_CONFUSED)
    yield section(
        "Confusion",
        note(" ".join(["Rows are labels, and columns are predictions.", *remark])),
        markup.confusion_table(labels, found.confusion),
    )
    if found.mistakes:
        entries = [
            markup.mistake(
                row.probability,
                [f"predicted {row.predicted}", f"labelled {row.label}"],
                [markup.heat_map(row.text, model.explain(row.text))],
            )
            for row in found.mistakes[:_MAX_MISTAKES]
        ]
        yield _mistakes(findings.WRONG_CLASSES, "probability", entries, len(found.mistakes))


def search_sections(model: Model, found: SearchEvaluation) -> Iterator[str]:
    yield markup.tiles(found.figures)
    yield section(
        "Floors to choose from",
        note("A higher floor answers fewer queries, rightly and wrongly. Pass it as --min-score."),
        markup.table(list(found.floors[0]), (list(row.values()) for row in found.floors)),
    )
    if found.confused:
        header = ("right answer", "answer given", "queries")
        yield section(findings.CONFUSED, markup.table(header, found.confused))
    for title, rows in findings.titled_misses(found):
        entries = [
            markup.mistake(
                row.score,
                [f"answered {row.predicted}", f"should be {row.label or 'no match'}"],
                [markup.heat_map(text, model.explain(text)) for text in (row.query, row.text)],
            )
            for row in rows[:_MAX_MISTAKES]
        ]
        yield _mistakes(title, "score", entries, len(rows))


def _largest_classes(found: ClassEvaluation, most: int) -> tuple[list[str], list[str]]:
    """Their labels, and a remark if any class is left out."""
    labels = sorted(found.classes, key=lambda label: -found.classes[label]["count"])
    remark = f"These are the {most} largest of {len(labels):,} classes."
    return sorted(labels[:most]), [remark] * (len(labels) > most)


def _mistakes(title: str, number: str, entries: Sequence[str], wanted: int) -> str:
    guide = f"The number is the {number}. The stronger a token's colour, the more attention it had."
    if wanted > len(entries):
        guide += f" A report holds only the worst {len(entries)}."
    return section(title, note(guide), *entries)

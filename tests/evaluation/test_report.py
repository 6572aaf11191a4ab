import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest

MARKUP = '</p><script>alert("{x}")</script><img src=a> &amp;'


class Report(HTMLParser):
    """The report as a browser would read it, checked to run nothing and fetch nothing."""

    def __init__(self):
        super().__init__()
        self.tags, self.texts = [], []
        self.source = Path("report.html").read_text(encoding="utf-8")
        self.feed(self.source)
        assert not {"script", "img", "link", "a"} & {tag for tag, _ in self.tags}
        assert not {"src", "href"} & {name for _, attributes in self.tags for name in attributes}
        assert "url(" not in self.source

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data.strip())

    def attributes(self, tag, name):
        return [found[name] for each, found in self.tags if each == tag and name in found]


@pytest.fixture
def report(sba):
    def run(bundle, data, *options):
        sba("evaluate", bundle, "--data", data, "--report", "report.html", *options)
        return Report()

    return run


def test_the_report_shows_the_figures_and_both_charts(report, bundle, model, write, noisy):
    page = report(bundle, write(noisy), "--min-precision", 0.8)
    accuracy = sum(model.match(a, b) == label for a, b, label in noisy) / len(noisy)
    assert {f"{accuracy:.4f}", f"{model.threshold:.4f}"} < {*page.texts}
    drawn = {*page.attributes("polyline", "class")}
    assert {"Thresholds to choose from", "the model's"} < {*page.texts}
    assert {"area same", "area different", "mark stored", "mark chosen", "curve same"} < drawn


def test_heat_maps_hold_the_attention_and_text_stays_text(report, bundle, model, write):
    page = report(bundle, write([(MARKUP, MARKUP, 0), ("pay\x1b", "pay\x1b", 0)]))
    assert page.texts.count(MARKUP) == page.texts.count("pay\\u001b") == 2
    weights = " ".join(f"{weight:.3f}" for _, weight in model.explain(MARKUP))
    assert weights in " ".join(page.attributes("span", "title"))


@pytest.mark.slow
@pytest.mark.parametrize("labels", [(1, 1), (0, 0), (3, 3), (-1, 1), (0.25, 4000)])
@pytest.mark.parametrize("text", ["\u200b", "pay"], ids=["no tokens", "one score"])
def test_data_with_little_to_draw(report, bundle, write, labels, text):
    page = report(bundle, write([("pay", text, label) for label in labels]))
    points = " ".join(page.attributes("polyline", "points"))
    assert points
    assert "nan" not in points


@pytest.mark.slow
@pytest.mark.parametrize("grades", [2, 1000])
def test_the_size_is_bounded(report, bundle, write, texts, grades):
    rows = [(texts[row % 600], texts[row % 599], row % grades) for row in range(1500)]
    long = "order " * 30_000
    page = report(bundle, write([*rows, (long, long, 0)]), "--mistakes", 5000)
    assert len(page.source) < 150_000


def test_only_a_report_is_replaced_and_that_is_checked_first(sba, report, bundle, write, noisy):
    report(bundle, write(noisy))
    assert "20" in report(bundle, write(noisy[:20])).texts
    Path("mine.html").write_text("<!doctype html>\nmine")
    Path("folder").mkdir()
    for out, message in (("mine.html", "another --report"), ("folder", "is a folder")):
        result = sba("evaluate", bundle, "--data", "absent.csv", "--report", out, status=1)
        assert message in result.stderr
    assert Path("mine.html").read_text() == "<!doctype html>\nmine"


def test_a_search_names_entries_by_their_question_and_counts_queries(sba, report, write):
    opening = "Thank you for getting in touch with our support team.\nPlease"
    faq = [("Where is my parcel?", f"{opening} wait."), ("Reset my password", f"{opening} click.")]
    sba("index", "base-2", "--data", write(faq, ("question", "answer")), "--out", "faq")
    asked = "where is my package", "reset the password", "is a whale a fish"
    data = write([(query, faq[0][1]) for query in asked], ("query", "answer"))
    page = report("base-2", data, "--index", "faq")
    texts = [text for text in page.texts if text]
    for name in ("Right", "Wrong", "Unanswered"):
        assert texts[texts.index(name) + 1] == "1 of 3"
    confused = texts.index("Entries most often confused")
    assert texts[confused + 4 : confused + 7] == [faq[0][0], faq[1][0], "1"]
    assert asked[2] in texts[texts.index("Unanswered queries") :]
    assert "the index's" in texts
    assert "Thank you" not in page.source


def test_a_classifier_has_a_confusion_table(report, classifier, write):
    rows = [("tea 0.9", "tea")] * 3 + [("tea 0.6", "milk")] * 2 + [("milk 0.7", "<img src=a>")]
    page = report(classifier, write(rows, ("text", "label")))
    start = page.texts.index("Rows are labels, and columns are predictions.")
    cells = [text for text in page.texts[start + 1 :] if text][:15]
    assert "|".join(cells) == "<img src=a>|milk|tea|<img src=a>|·|1|·|milk|·|·|2|tea|·|·|3"
    assert page.attributes("span", "title")


def test_many_classes_do_not_swell_the_report(report, classifier, write):
    rows = [(f"c{row % 499} 0.5", f"c{row % 500}") for row in range(2000)]
    page = report(classifier, write(rows, ("text", "label")))
    assert "(others)" in page.texts
    assert len(page.source) < 50_000


@pytest.mark.slow
def test_no_table_is_clipped_on_a_phone(sba, report):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    guide = Path(__file__).parents[2] / "docs/guide/en"
    sba("index", "base-2", "--data", guide / "faq.csv", "--out", "faq")
    report(
        "base-2", guide / "queries.csv", "--index", "faq", "--off-topic", guide / "off_topic.txt"
    )
    flags = "--disable-background-networking", "--disable-component-update"
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=flags)
        page = browser.new_page(viewport={"width": 360, "height": 740})
        page.goto(Path("report.html").resolve().as_uri())
        overflow = "all => all.map(each => each.scrollWidth - each.clientWidth)"
        assert page.locator("html, .wide").evaluate_all(overflow) == [0, 0, 0]
        assert page.get_by_text("the index's").is_visible()

"""The pages, in a real browser."""

import json
import shutil
from contextlib import contextmanager

import pytest

import sba_infer
from tests.service.servers import KEY, MARKUP

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sba_infer.errors.TruncationWarning"),
]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    flags = ("gpu", "quic", "background-networking", "component-update", "sync")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=chromium, args=[f"--disable-{flag}" for flag in flags]
        )


@contextmanager
def opened(browser, server, path="/"):
    """A page at a phone's width, which must not scroll sideways."""
    page, faults, urls = browser.new_page(viewport={"width": 360, "height": 740}), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda note: "Security Policy" in note.text and faults.append(note.text))
    page.on("request", lambda request: urls.append(request.url))
    page.goto(server.url + path)
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.close()
    assert not faults
    assert all(url.startswith(server.url) for url in urls)


def ask(page, **texts):
    for name, text in texts.items():
        page.locator(f"#{name}").fill(text)
    page.keyboard.press("Enter")


def test_the_page_asks_for_the_key_then_says_whether_texts_mean_the_same(browser, server, library):
    with opened(browser, server) as page:
        expect(page.get_by_role("alert")).to_contain_text("needs its API key")
        ask(page, key="wrong")
        expect(page.get_by_role("alert")).to_have_text("The API key is wrong.")
        ask(page, key=KEY)

        outcome = page.locator("#compare .outcome")
        ask(page, first="怎么退款 unrefundable", second="怎么退款 unrefundable")
        expect(outcome.locator("p").first).to_have_text("Yes, the same")
        page.get_by_text("The words that counted most").click()
        assert any("##" in token for token in library.tokenize("unrefundable"))
        expect(outcome.locator(".words span").last).to_have_text("unrefundable")

        ask(page, first=MARKUP, second="refund " * 200)
        expect(outcome).to_contain_text(f"Score {library.score(MARKUP, 'refund ' * 200):.4f}")
        expect(outcome).to_contain_text("A text is long")
        expect(page.locator("img")).to_have_count(0)

        ask(
            page,
            first="transfer 100 dollars to my savings account",
            second="transfer 900 dollars to my savings account",
        )
        expect(outcome.locator("p").first).to_have_text("No, not the same")
        expect(outcome.locator(".warning")).to_contain_text("The numbers differ: “100")


def test_a_classifiers_page_takes_one_text_and_shows_markup_as_text(
    browser, classifying, classifier
):
    texts = (f"{a}{b}" for a in "abcdefghij" for b in ("", "klm", " no", " pq rs", "xyz"))
    model = sba_infer.load(classifier)
    by_label = {model.classify(text)[0]: text for text in texts}
    with opened(browser, classifying) as page:
        expect(page.get_by_role("textbox")).to_be_focused()
        for label, text in {**by_label, "No category": " "}.items():
            ask(page, text=text)
            expect(page.locator(".verdict")).to_have_text(label)
        expect(page.get_by_role("searchbox")).to_have_count(0)


def test_a_search_gives_the_answer_first_and_as_text(browser, faq_server):
    with opened(browser, faq_server) as page:
        expect(page.get_by_role("searchbox")).to_be_focused()
        lines = page.locator(".best p")
        ask(page, query="has my parcel shipped")
        expect(lines).to_contain_text(["See the tracking link.", "for “Where is my parcel?”"])

        ask(page, query="Can I return it within 30 days?")
        expect(lines).to_contain_text([f"Yes.\n{MARKUP}", "A close match", f"{MARKUP}: {MARKUP}"])
        expect(page.locator("img")).to_have_count(0)
        ask(page, query="Can I return it within 90 days?")
        expect(lines).to_contain_text(["Yes.", "Check this answer. The numbers differ", "possible"])

        ask(page, query="the violin has four strings")
        expect(page.locator("#search .verdict")).to_have_text("No answer")


def test_a_stalled_search_says_that_it_waits_and_outlasts_a_comparison(browser, faq_server):
    with opened(browser, faq_server) as page:
        outcome, held = page.locator("#search .outcome"), []
        ask(page, query="has my parcel shipped")
        expect(outcome).to_contain_text("See the tracking link.")

        page.route("**/search", lambda route: held.append(route))
        ask(page, query="Can I return it within 30 days?")
        expect(outcome).to_have_text("Waiting for the server…")
        ask(page, first="a refund", second="a refund")
        expect(page.locator("#compare .verdict")).to_have_text("Yes, the same")
        held.pop().continue_()
        expect(outcome).to_contain_text("Yes.")

        page.clock.install()
        ask(page, query="never answered")
        page.clock.fast_forward(31_000)
        expect(page.get_by_role("alert")).to_contain_text("has not answered in 30 seconds")


def test_the_docs_list_the_routes_each_with_a_sample(browser, server):
    posts = "/score", "/search", "/v1/embeddings", "/v1/rerank", "/v2/rerank", "/rerank"
    gets = "/v1/models", "/info", "/health", "/metrics"
    titles = [*(f"POST {path}" for path in posts), *(f"GET {path}" for path in gets), "Errors"]
    with opened(browser, server, "/docs") as page:
        expect(page.locator("nav a")).to_have_text(titles)
        page.get_by_role("link", name="POST /search").click()
        expect(page.get_by_role("heading", name="POST /search")).to_be_in_viewport()
        expect(page.get_by_role("heading", name="Sample response")).to_have_count(len(titles) - 1)
        request, response = page.locator("#score pre").all_text_contents()
        assert "Authorization: Bearer" in request
        assert [result["match"] for result in json.loads(response)["results"]] == [True, False]
        expect(page.get_by_text("results[].attention[][].weight")).to_be_visible()

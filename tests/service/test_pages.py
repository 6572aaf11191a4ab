"""The pages, in a real browser."""

import shutil
from contextlib import contextmanager

import pytest

import sba_infer
from tests.service.servers import KEY, serving

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)> &amp; </script>"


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
    page, faults, urls = browser.new_page(), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda note: "Security Policy" in note.text and faults.append(note.text))
    page.on("request", lambda request: urls.append(request.url))
    page.goto(server.url + path)
    yield page
    page.close()
    assert not faults
    assert all(url.startswith(server.url) for url in urls)


def test_the_page_asks_for_the_key_then_shows_the_score_and_attention(browser, server, library):
    with opened(browser, server) as page:
        expect(page.get_by_role("alert")).to_contain_text("needs its API key")
        page.get_by_label("API key").fill("wrong")
        page.get_by_role("button", name="Use the key").click()
        expect(page.get_by_role("alert")).to_have_text("The API key is wrong.")

        page.get_by_label("API key").fill(KEY)
        for pair in (("怎么退款", "如何申请退款"), (MARKUP, "")):
            page.get_by_label("First text").fill(pair[0])
            page.get_by_label("Second text").fill(pair[1])
            page.keyboard.press("Enter")
            expect(page.locator("#score")).to_have_text(f"{library.score(*pair):.4f}")
            verdict = "Match" if library.match(*pair) else "No match"
            expect(page.locator("#verdict")).to_have_text(verdict)
            tokens, weights = zip(*(t for text in pair for t in library.explain(text)), strict=True)
            spans = page.locator(".tokens span")
            assert spans.all_text_contents() == list(tokens)
            shown = spans.evaluate_all("spans => spans.map(span => +span.dataset.weight)")
            assert shown == pytest.approx(weights, abs=0.0051)
        expect(page.get_by_role("alert")).to_be_hidden()
        expect(page.locator("#cut")).to_be_hidden()

        page.get_by_label("Second text").fill("refund " * 200)
        page.keyboard.press("Enter")
        expect(page.locator("#cut")).to_be_visible()


def test_a_classifiers_page_takes_one_text_and_shows_markup_as_text(
    browser, classifying, classifier
):
    assert sba_infer.load(classifier).classify("")[0] == "<b>billing</b>"
    with opened(browser, classifying) as page:
        page.get_by_role("button", name="Classify").click()
        expect(page.locator("#label")).to_have_text("<b>billing</b>")
        expect(page.get_by_role("textbox")).to_have_count(1)
        expect(page.get_by_role("searchbox")).to_have_count(0)


def test_the_search_box_shows_hits_as_text_or_no_match(browser, tmp_path):
    index = sba_infer.Index(sba_infer.load("base-1"))
    texts = [f"Where is my parcel? {MARKUP}", "怎么退款", "How do I change my password?"]
    index.add(texts, metadata=[{MARKUP: MARKUP, "tags": ["<b>"]}, None, "<i>Open Settings</i>"])
    index.save(tmp_path / "index")
    with (
        serving("base-1", "--index", tmp_path / "index", "--min-score", 0.95) as server,
        opened(browser, server) as page,
    ):
        expect(page.get_by_role("searchbox")).to_be_focused()
        for query, shown in (
            (texts[0], [f"1.0000 {texts[0]}", f"{MARKUP} {MARKUP}", 'tags ["<b>"]']),
            (texts[1], [f"1.0000 {texts[1]}"]),
            (texts[2], [f"1.0000 {texts[2]}", "<i>Open Settings</i>"]),
            ("I forgot my password", ["No match: no text scores 0.9500 or more."]),
        ):
            page.get_by_label("Search the index's 3 texts").fill(query)
            page.keyboard.press("Enter")
            expect(page.locator("#hits :is(h3, p)")).to_have_text(shown)
            expect(page.locator("#hits :is(img, b, i)")).to_have_count(0)
        # The request's floor comes before the server's.
        (result,) = server.post("/search", queries=[query], min_score=0.5, top_k=1)["results"]
        assert [hit["text"] for hit in result["hits"]] == [texts[2]]


def test_the_docs_show_every_route_with_no_other_host(browser, server):
    with opened(browser, server, "/docs") as page:
        paths = "/score", "/v1/embeddings", "/v1/rerank", "/v2/rerank", "/search"
        posts = [f"POST {path}" for path in paths]
        gets = [f"GET {path}" for path in ("/v1/models", "/info", "/health", "/metrics")]
        expect(page.locator("h2")).to_have_text([*posts, *gets, "Errors"])
        expect(page.get_by_role("cell", name="results[].attention[][].weight")).to_be_visible()

"""The pages, in a real browser."""

import shutil
from contextlib import contextmanager

import pytest

import sba_infer
from tests.service.servers import KEY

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
        page.get_by_role("button").click()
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


def test_the_docs_show_every_route_with_no_other_host(browser, server):
    with opened(browser, server, "/docs") as page:
        posts = [f"POST {path}" for path in ("/score", "/v1/embeddings", "/search")]
        gets = [f"GET {path}" for path in ("/info", "/health", "/metrics")]
        expect(page.locator("h2")).to_have_text([*posts, *gets, "Errors"])
        expect(page.get_by_role("cell", name="results[].attention[][].weight")).to_be_visible()

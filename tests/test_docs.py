"""The manual's links lead somewhere, and its commands have the flags that it gives them."""

import re
from pathlib import Path

import click
import pytest

from sba_infer.cli import main

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@each_page
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@each_page
def test_commands_have_their_flags(page):
    shown = r"(?:^|`)sba(?: |-(?=train|export|build|parity|bench))([a-z]+)([^`#\n]*)"
    for name, arguments in re.findall(shown, page.read_text("utf-8"), re.MULTILINE):
        command = main.get_command(click.Context(main), name)
        assert command, name
        flags = {flag for parameter in command.params for flag in parameter.opts}
        assert set(re.findall(r"--[a-z-]+", arguments)) <= flags | {"--help"}, name


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"docs/(\w[\w.-]*\.md)", (ROOT / "README.md").read_text("utf-8")))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}

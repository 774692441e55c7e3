"""What can be checked on a page without a server."""

import json
import os
import re
import shlex
from urllib.parse import urlsplit

import pytest
import typer

from service.cli import app
from tests.docs.pages import BLOCK, PAGES, ROOT, blocks, text

# The test that runs each page's `bash` and `python` blocks, and which of the two it runs.
RUN_BY = {
    "README.md": ("docs/test_examples.py", "bash python"),
    "docs/api.md": ("docs/test_examples.py", "bash python"),
    "docs/client.md": ("client/test_examples.py", "python"),
    "docs/datasets.md": ("docs/test_examples.py", "bash python"),
    "docs/engine.md": ("engine/test_package.py", "python"),
    "docs/forecaster.md": ("docs/test_examples.py", "python"),
    "docs/guide.md": ("docs/test_guide.py", "bash python"),
    "docs/models.md": ("docs/test_examples.py", "bash python"),
    "docs/production.md": ("docs/test_examples.py", "bash python"),
    "docs/sessions.md": ("docs/test_examples.py", "bash python"),
    "docs/training.md": ("docs/test_examples.py", "bash python"),
}


def prose(page):
    return BLOCK.sub("", text(page))


def links(page):
    """Each relative link, as the page or file that it leads to and an anchor."""
    for link in map(urlsplit, re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page)))):
        if not link.scheme:
            yield os.path.relpath((ROOT / page).parent / link.path, ROOT) if link.path else page, link.fragment


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def parse(command, words, parent=None):
    """Parse a command line down to its last subcommand, and run nothing."""
    if hasattr(command, "commands"):
        parse(command.commands[words[0]], words[1:], command.context_class(command, parent))
    else:
        _, extra, _ = command.make_parser(command.context_class(command, parent)).parse_args(words)
        assert not extra


@pytest.mark.parametrize("page", PAGES)
def test_a_test_runs_every_runnable_block(page):
    languages = {language for language, _ in blocks(page)} - {"sh", "json", "text", "mermaid"}
    if languages:
        test, runs = RUN_BY[page]
        assert languages <= set(runs.split())
        assert f'{page.removeprefix("docs/")}"' in text(f"tests/{test}")


@pytest.mark.parametrize("page", PAGES)
def test_the_other_blocks_parse(page):
    for _, code in blocks(page, "json"):
        json.loads(code)
    for _, code in blocks(page, "sh"):
        for line in re.findall(r"(?:^| )elman (.+)", re.sub(r"#.*|\\\n", "", code), re.MULTILINE):
            parse(typer.main.get_command(app), shlex.split(line))


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not (ROOT / target).exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert {page for page in PAGES if page.startswith("docs/")} <= {target for target, _ in links("README.md")}

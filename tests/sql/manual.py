"""The manual's pages, for the tests that hold them to their word."""

import re

from firn_tools.cluster import ROOT

PAGES = ["README.md", "CONTRIBUTING.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]


def text_of(page):
    return (ROOT / page).read_text()


def blocks_of(page):
    """Each fenced block's language and text. One with no language that follows SQL is that SQL's output."""
    return re.findall(r"^```(\w*)\n(.*?)^```", text_of(page), re.S | re.M)


def sql_of(page):
    return [text for language, text in blocks_of(page) if language == "sql"]

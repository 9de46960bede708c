"""The manual's pages, for the tests that hold them to their word."""

import re

from firn_tools.cluster import ROOT

PAGES = ["README.md", "CONTRIBUTING.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))]


def text_of(page):
    return (ROOT / page).read_text()


def blocks_of(page):
    """Each fenced block's language and text. One with no language that follows SQL is that SQL's output."""
    return re.findall(r"^```([\w-]*)\n(.*?)^```", text_of(page), re.S | re.M)


def words(text):
    return " ".join(text.split())


def with_real_names(text, names):
    """`names` has the real value for each name that a page makes up."""
    for made_up, real in names.items():
        text = text.replace(made_up, str(real))
    return text


def blocks_in(page, language, names=None):
    return [with_real_names(text, names or {}) for its_language, text in blocks_of(page) if its_language == language]

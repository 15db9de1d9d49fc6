"""The manual, as a Markdown parser sees it."""

import re
import shlex
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(p.relative_to(ROOT).as_posix() for p in ROOT.glob("docs/**/*.md"))]


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def blocks(page, language):
    return [each.content for each in tokens(page) if each.type == "fence" and each.info == language]


def inline(page, kind):
    return [child for each in tokens(page) for child in each.children or () if child.type == kind]


def commands(script):
    """Each command of a shell script as its words, without comments."""
    lines = re.split(r"\n|&&", script.replace("\\\n", " "))
    return [words for line in lines if (words := shlex.split(line, comments=True))]

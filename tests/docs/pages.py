"""The README and the docs, and the code in them."""

import re
from pathlib import Path
from typing import NamedTuple

PROJECT = Path(__file__).parents[2]
PAGES = [PROJECT / "README.md", PROJECT / "CHANGELOG.md", *sorted(PROJECT.glob("docs/*.md"))]
FENCED = re.compile(r'(<!-- not run: .+? -->\n)?```(\w+)(?: title="(.+?)")?\n((?:.*\n)*?)```')


class Block(NamedTuple):
    excuse: str
    language: str
    file: str
    code: str


def blocks(page):
    return [Block(*found) for found in FENCED.findall(page.read_text())]

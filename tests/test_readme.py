"""Each figure in the README's table stands in the section of the results that its row links to."""

import re
from pathlib import Path

import pytest
from markdown.extensions.toc import slugify

ROOT = Path(__file__).parent.parent
LINK = re.compile(r"\]\(docs/results\.md#([\w-]+)\)")


def figures(text):
    without_links = re.sub(r"\]\(.*?\)", "", text)
    return set(re.findall(r"(?<![\w.])\d+(?:[.,]\d+)*", without_links))


def results_sections():
    _, *sections = re.split(r"^## ", (ROOT / "docs/results.md").read_text("utf-8"), flags=re.M)
    return {slugify(section.partition("\n")[0], "-"): section for section in sections}


def headline_rows():
    results = (ROOT / "README.md").read_text("utf-8").split("## Results")[1].split("\n## ")[0]
    _header, _rule, *rows = [line for line in results.splitlines() if line.startswith("|")]
    return rows


def test_the_table_is_found():
    assert len(headline_rows()) >= 4


@pytest.mark.parametrize("row", headline_rows(), ids=lambda row: row[2:30])
def test_a_rows_figures_are_in_the_section_that_it_links_to(row):
    (anchor,) = set(LINK.findall(row))
    assert figures(row)
    assert figures(row) <= figures(results_sections()[anchor])

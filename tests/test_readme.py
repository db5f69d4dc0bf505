import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def figures(text):
    return set(re.findall(r"\d+(?:[.,]\d+)*", re.sub(r"\]\(.*?\)", "", text)))


def test_the_headline_figures_are_on_the_results_page():
    headlines = (ROOT / "README.md").read_text("utf-8").split("## Results")[1].split("## Limits")[0]
    assert len(figures(headlines)) > 10
    assert not figures(headlines) - figures((ROOT / "docs" / "results.md").read_text("utf-8"))

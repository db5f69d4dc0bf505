"""A table as CSV, Markdown, LaTeX or HTML, in each of which any text stays text."""

import csv
import html
import io
import re
from collections.abc import Sequence

from hierwrap.runs.reports.statistics import Estimate
from hierwrap.runs.reports.table import Cell, Table

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
_LATEX |= {c: f"\\{c}" for c in "&%$#_{}"} | {c: f"{{{c}}}" for c in "[]*"}


def to_csv(table: Table) -> str:
    """Write CSV with a column for each number, and in which a spreadsheet finds no formula.

    >>> loss = Estimate(-0.5, -1, 0, digits=1, margin=2)
    >>> to_csv([["runs", "return"], ["=1+1", loss]]).splitlines()
    ['runs,return,return ±,return low,return high', "'=1+1,-0.5,2.0,-1.0,0.0"]
    """
    formula = re.compile(r"(?!-[\d.]+$)[=+\-@]")
    columns = [part for column in zip(*table, strict=True) for part in _apart(*column)]
    cells = zip(*columns, strict=True)
    rows = ([f"'{cell}" if formula.match(cell) else cell for cell in row] for row in cells)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()


def _apart(heading: Cell, *cells: Cell) -> list[list[str]]:
    if not any(isinstance(cell, Estimate) for cell in cells):
        return [[str(cell) for cell in (heading, *cells)]]
    parts = {"": "value", " ±": "margin", " low": "low", " high": "high"}
    return [
        [f"{heading}{suffix}"]
        + [c.text(getattr(c, part)) if isinstance(c, Estimate) else "" for c in cells]
        for suffix, part in parts.items()
    ]


def to_markdown(table: Table) -> str:
    special = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
    head, *body = (
        [special.sub(lambda c: f"&#{ord(c[0])};", str(cell)) for cell in row] for row in table
    )
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *body))


def to_latex(table: Table) -> str:
    escapes = str.maketrans(_LATEX)
    head, *body = (
        " & ".join(str(cell).translate(escapes) for cell in row) + r" \\" for row in table
    )
    opening = rf"\begin{{tabular}}{{{'l' * len(table[0])}}}"
    note = "% Over seeds, with 95% bootstrap intervals. A return is averaged over agents."
    return "\n".join([note, opening, head, r"\hline", *body, r"\end{tabular}", ""])


def to_html(table: Sequence[Sequence[Cell]]) -> str:
    tags = ["th"] + ["td"] * (len(table) - 1)
    rows = (
        "".join(f"<{tag}>{_html_cell(cell)}</{tag}>" for cell in row)
        for tag, row in zip(tags, table, strict=True)
    )
    return "".join(f"<tr>{row}</tr>" for row in rows)


def _html_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return html.escape(cell)
    value, _, interval = str(cell).partition(" ")
    return f"{value} <small>{interval.strip('()')}</small>"

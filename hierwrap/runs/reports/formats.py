"""Writes a table as CSV, Markdown, LaTeX or HTML, escaping any text that would be markup.

A table is a row of headings, and then rows of cells. A cell is a text or an `Estimate`, which is a
statistic over seeds. Its ``low`` and ``high`` bound a 95% bootstrap interval. Its ``margin`` is the
half-width of another interval, the 95% Student's t interval of a mean, and only CSV shows it.
"""

import csv
import html
import io
import re
from collections.abc import Sequence

from hierwrap.runs.reports.statistics import Estimate
from hierwrap.runs.reports.table import Cell, Table

_LATEX_ESCAPES = str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # At the start of a row, these would be read as options of the line break before it.
        **{character: f"{{{character}}}" for character in "[]*"},
    }
)
# Markdown's special characters. It matches the underscores in "_a_", but not the one in "a_b".
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
# The start of what a spreadsheet would run as a formula. It matches "=1+1", but not "-0.5".
_FORMULA = re.compile(r"(?!-[\d.]+$)[=+\-@]")


def to_csv(table: Table) -> str:
    """Return CSV with a column for each number. Text that looks like a formula gets a quote.

    >>> loss = Estimate(-0.5, -1, 0, digits=1, margin=2)
    >>> to_csv([["runs", "return"], ["=1+1", loss]]).splitlines()
    ['runs,return,return ±,return low,return high', "'=1+1,-0.5,2.0,-1.0,0.0"]
    """
    columns = []
    for heading, *cells in zip(*table, strict=True):
        columns += _csv_columns(heading, cells)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in zip(*columns, strict=True):
        writer.writerow(f"'{cell}" if _FORMULA.match(cell) else cell for cell in row)
    return text.getvalue()


def to_markdown(table: Table) -> str:
    """Return a Markdown table."""
    rows = [[_markdown_cell(cell) for cell in row] for row in table]
    rows.insert(1, ["---"] * len(table[0]))
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def to_latex(table: Table) -> str:
    """Return a ``tabular`` environment, which needs no LaTeX package."""
    rows = []
    for row in table:
        cells = [str(cell).translate(_LATEX_ESCAPES) for cell in row]
        rows.append(" & ".join(cells) + r" \\")
    alignment = "l" * len(table[0])
    lines = [
        "% Over seeds, with 95% bootstrap intervals. A return is averaged over agents.",
        rf"\begin{{tabular}}{{{alignment}}}",
        rows[0],
        r"\hline",
        *rows[1:],
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def to_html(table: Sequence[Sequence[Cell]]) -> str:
    """Return the rows of an HTML table, without the ``<table>`` element around them."""
    rows = []
    for index, row in enumerate(table):
        tag = "th" if index == 0 else "td"
        cells = "".join(f"<{tag}>{_html_cell(cell)}</{tag}>" for cell in row)
        rows.append(f"<tr>{cells}</tr>")
    return "".join(rows)


def _csv_columns(heading: Cell, cells: list[Cell]) -> list[list[str]]:
    """Return a column of text as it is, and a column of estimates as four columns of numbers."""
    if not any(isinstance(cell, Estimate) for cell in cells):
        return [[str(cell) for cell in (heading, *cells)]]
    rows = [[f"{heading}{suffix}" for suffix in ("", " ±", " low", " high")]]
    for cell in cells:
        if isinstance(cell, Estimate):
            rows.append(
                [cell.text(part) for part in (cell.value, cell.margin, cell.low, cell.high)]
            )
        else:
            rows.append(["", "", "", ""])
    return [list(column) for column in zip(*rows, strict=True)]


def _markdown_cell(cell: Cell) -> str:
    return _MARKDOWN_SPECIAL.sub(lambda special: f"&#{ord(special[0])};", str(cell))


def _html_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return html.escape(cell)
    # An estimate prints as "2.00 (1.00 to 3.00)", and its interval is set in small type.
    value, _, interval = str(cell).partition(" ")
    return f"{value} <small>{interval.strip('()')}</small>"

"""Reads a route of waypoints from a CSV file, however a spreadsheet or a person saved it."""

import csv
import math
import os
import re
from pathlib import Path
from typing import NamedTuple

from hierwrap.core.errors import InputError, quote
from hierwrap.core.files import errors_about, read_text
from hierwrap.envs.starcraft.maps import Point

_MAX_BYTES = 100_000
_DELIMITERS = ";\t|,"  # the comma comes last, because it may be a decimal mark
_TOTAL_LABELS = {"total", "totals", "total:", "subtotal", "grand total", "sum"}
# A number with a decimal point or a decimal comma, such as "12", "-3.5", "3,5", ".5" or "1e3".
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


class _Layout(NamedTuple):
    """How a file's lines are split into cells, and what its columns are called."""

    delimiter: str | None
    """``None`` stands for any white space."""
    headings: list[str]
    heading_line: int
    """The number of the line with the headings, or 0 if the file has none."""


def read_waypoints(path: str | os.PathLike[str]) -> list[Point]:
    """Return a point for each row: its two numbers, or those in the columns headed x and y.

    Blank lines, comments, rows of totals and whatever precedes the headings are skipped.
    """
    with errors_about(path):
        text = read_text(Path(path).expanduser(), _MAX_BYTES).lower()
        numbered = enumerate(text.split("\n"), start=1)
        lines = {number: line for number, line in numbered if _has_cells(line)}
        layout = _find_layout(lines)

        points = []
        for number, line in lines.items():
            if number <= layout.heading_line:
                continue
            cells = _split(line, layout.delimiter)
            if _TOTAL_LABELS.isdisjoint(cells):
                points.append(_read_point(number, cells, layout.headings))
        if not points:
            raise InputError("It has no waypoint. Write x,y on each line.")
    return points


def _has_cells(line: str) -> bool:
    """Return whether a line holds headings or data. Excel's hint ``sep=;`` counts as a comment."""
    # A comment has a space after its mark, unlike a spreadsheet's error "#REF!".
    is_comment = line.lstrip().startswith(("# ", "sep="))
    return not is_comment and any(character.isalnum() for character in line)


def _find_layout(lines: dict[int, str]) -> _Layout:
    """Return the layout under which some line has the headings x and y.

    If no line has them, the layout has no headings, and the delimiter of the first line.
    """
    for delimiter in (*_DELIMITERS, None):
        for number, line in lines.items():
            cells = _split(line, delimiter)
            if "x" in cells and "y" in cells:
                return _Layout(delimiter, cells, number)

    first_line = next(iter(lines.values()), "")
    delimiter = next((mark for mark in _DELIMITERS if mark in first_line), None)
    return _Layout(delimiter, headings=[], heading_line=0)


def _split(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.split()
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _read_point(number: int, cells: list[str], headings: list[str]) -> Point:
    """Return the point in the cells of the line with this number."""
    if headings:
        columns = [headings.index("x"), headings.index("y")]
        coordinates = [cells[column] for column in columns if column < len(cells)]
        surplus = cells[len(headings) :]
    else:
        coordinates = [cell for cell in cells if cell]
        surplus = coordinates[2:]

    if any(_NUMBER.fullmatch(cell) for cell in surplus):
        raise InputError(
            f"Line {number} is no point: {quote(cells)} has too many cells. If its numbers have "
            "decimal commas, split the cells by semicolons. Else give every column a heading."
        )
    if len(coordinates) == 2 and all(_NUMBER.fullmatch(cell) for cell in coordinates):
        x, y = (float(cell.replace(",", ".")) for cell in coordinates)
        if math.isfinite(x) and math.isfinite(y):
            return x, y
    raise InputError(
        f"Line {number} is no point: {quote(cells)}. "
        "Give it two numbers, or head their columns x and y."
    )

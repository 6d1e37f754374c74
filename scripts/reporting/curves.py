"""Reads a table of evaluations, also after a spreadsheet in any locale has saved it."""

import csv
import itertools
import re
from pathlib import Path

import numpy as np

from ..project import UserError, text

LARGEST = 64 * 2**20  # bytes
NEEDED = ("frame", "wall_s", "eval_return")
FACT = re.compile(r"eval_(length$|success$|info_)")
OPTIONAL = re.compile(rf"train_s$|{FACT.pattern}")
WORDS, GAPS = ("env", "variant"), re.compile(rf"seed$|seconds$|{FACT.pattern}")
Columns = dict[str, np.ndarray]


def printable(name: str) -> str:
    """Drops a terminal's colour codes, and what else would act on a terminal or break an SVG."""
    words = " ".join(re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", name).split())
    return "".join(filter(str.isprintable, words))


def read_curve(
    path: Path, needed: tuple[str, ...] = NEEDED, optional: re.Pattern[str] = OPTIONAL
) -> Columns:
    """In the order of the frames. The default columns are those of a progress.csv."""
    lines = text.read_text(path, LARGEST).splitlines()
    try:
        delimiter, cells = table_in(lines, needed, optional)
        words = {n: np.array(list(map(printable, cells.pop(n)))) for n in WORDS if n in cells}
        readings, problems = [], []
        for decimal, thousands in (".,", ",."):
            try:
                readings.append({n: numbers(n, cells[n], decimal, thousands) for n in cells})
            except ValueError as problem:
                problems.append(problem)
        if not readings:
            raise problems[delimiter != ","]
        first, last = readings[0], readings[-1]
        for name in cells if delimiter != "," else ():
            if not np.array_equal(first[name], last[name], equal_nan=True):
                raise ValueError(f"in {name} it is ambiguous whether . and , mark thousands")
    except (ValueError, csv.Error) as error:
        raise UserError(
            f"{path} is not a table of evaluations: {error}. Save it as CSV, with plain "
            "numbers and no mark for thousands."
        ) from None
    order = first["frame"].argsort(kind="stable")
    return {name: column[order] for name, column in (first | words).items()}


def table_in(
    lines: list[str], needed: tuple[str, ...], optional: re.Pattern[str]
) -> tuple[str, dict[str, list[str]]]:
    """The header is the first line that names the columns, so a title above it does no harm."""
    for start, delimiter in itertools.product(range(min(len(lines), 100)), ",;\t|"):
        typed = [cell.strip() for cell in next(csv.reader([lines[start]], delimiter=delimiter), [])]
        header = [cell if cell.startswith("eval_info_") else cell.lower() for cell in typed]
        if set(needed) <= set(header):
            break
    else:
        raise ValueError(f"no line names the columns {', '.join(needed)}")
    rows = [r for r in csv.reader(lines[start + 1 :], delimiter=delimiter) if "".join(r).strip()]
    wanted = [name for name in header if name in needed or optional.match(name)]
    if len(set(wanted)) < len(wanted):
        raise ValueError("a column is there twice")
    for row in rows:
        if "".join(row[len(header) :]).strip() or len(row) <= max(map(header.index, wanted)):
            raise ValueError(f"a row has {len(row)} cells, and the header {len(header)}")
    places = {name: header.index(name) for name in wanted}
    return delimiter, {name: [row[place] for row in rows] for name, place in places.items()}


def numbers(name: str, cells: list[str], decimal: str, thousands: str) -> np.ndarray:
    marks = rf"[{thousands}\s'\u2019]"
    number = re.compile(
        rf"[-+]?([1-9]\d{{0,2}}({marks}\d{{3}})+|\d+)([{decimal}]\d*)?([eE][-+]?\d+)?"
    )
    values = []
    for cell in (cell.strip().replace("\u2212", "-") for cell in cells):
        if GAPS.match(name) and cell.lower() in ("", "nan"):
            values.append(np.nan)
        elif name == "frame" and re.fullmatch(rf"[1-9]\d{{0,2}}[{decimal}]\d{{3}}", cell):
            raise ValueError(f"the frame {cell} is ambiguous beside the other numbers")
        elif number.fullmatch(cell):
            values.append(float(re.sub(marks, "", cell).replace(decimal, ".")))
        else:
            raise ValueError(f"{cell[:40]!r} in {name} is not a number like the others")
    if np.isinf(values).any():
        raise ValueError(f"a number in {name} is not finite")
    return np.array(values)

"""Writes rows as Markdown and CSV. Names come from users, so they must not act as markup."""

import csv
import io
import math
import re
from typing import Any

from .summary import Row

FORMULA = ("=", "+", "-", "@", "\t", "\r")  # a spreadsheet would run text that starts so


def escaped(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split()))


def number(value: float) -> str:
    if not math.isfinite(value):
        return "not reached" if math.isinf(value) else ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def with_interval(row: Row, name: str) -> str:
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return number(row[name]) + f" ({number(low)} to {number(high)})" * math.isfinite(low)


def markdown(task: str, rows: list[Row], notes: list[str]) -> str:
    """The section of one task."""
    header = ["Variant", "Seeds", "Frame", "Mean return (95% interval)", "Interquartile mean"]
    header += ["Median", "Area under the curve"]
    if "score" in rows[0]:
        header += [f"Reached {rows[0]['score']:g}", "Median frames to it", "Median seconds to it"]
    facts = list(dict.fromkeys(name for row in rows for name in row if name.startswith("eval_")))
    header += [escaped(name.removeprefix("eval_")) for name in facts]
    table = []
    for row in rows:
        cells = [escaped(row["variant"]), str(row["seeds"]), f"{row['frame']:,}"]
        cells += [with_interval(row, "mean"), with_interval(row, "iqm"), number(row["median"])]
        cells.append(with_interval(row, "area"))
        if "score" in row:
            cells.append(f"{row['reached']} of {row['of']}")
            cells += [with_interval(row, "frames_to_score"), with_interval(row, "seconds_to_score")]
        table.append(cells + [number(row[name]) if name in row else "" for name in facts])
    return "\n\n".join([f"## {escaped(task)}", aligned(header, table), *map(escaped, notes)])


def across_tasks(rows: list[Row], notes: list[str]) -> str:
    """Returns the section that sums up all tasks. It compares each variant with the first."""
    table = []
    for row in (row for row in rows if row["over"] in ("", rows[0]["variant"])):
        measure = f"{row['measure']} over {row['over']}" if row["over"] else row["measure"]
        table.append([escaped(row["variant"]), escaped(measure), with_interval(row, "value")])
    header = ["Variant", "Measure of the normalised return", "Value (95% interval)"]
    return "\n\n".join(["## Across tasks", aligned(header, table), *map(escaped, notes)])


def plain_markdown(rows: list[Row]) -> str:
    table = [
        [escaped(x) if isinstance(x, str) else number(x) for x in row.values()] for row in rows
    ]
    return aligned(list(map(escaped, rows[0])), table)


def aligned(header: list[str], rows: list[list[str]]) -> str:
    table = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in table)


def cell(value: Any) -> str:
    if isinstance(value, str):
        return f"'{value}" if value.startswith(FORMULA) else value
    return f"{round(float(value), 3):.15g}" if math.isfinite(value) else ""


def unquoted(text: str) -> str:
    """The text that `cell` was given."""
    return text.removeprefix("'") if text[1:].startswith(FORMULA) else text


def comma_separated(rows: list[Row]) -> str:
    text = io.StringIO()
    columns = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: cell(value) for name, value in row.items()} for row in rows)
    return text.getvalue()

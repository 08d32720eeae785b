"""Rows as a table, CSV, JSON or Markdown."""

import csv
import re
import sys
from collections.abc import Sequence
from typing import Any

from ondatra.cli.shared import printable, say, write, write_json
from ondatra.errors import counted
from ondatra.settings.reading import as_typed
from ondatra.warehouse.reading import Rows

_SHOWN_ON_A_TERMINAL = 1000
_FORMULA = re.compile(r"(?![+-][0-9]+(\.[0-9]+)?$)(\s*[=+\-@]|[\t\r])")


def write_rows(rows: Rows, form: str = "table") -> None:
    if form == "json":
        write_json(rows.as_dicts())
    elif form == "csv":
        _write_csv(rows)
    elif form == "markdown":
        _write_markdown(rows)
    else:
        shown = rows.values[:_SHOWN_ON_A_TERMINAL] if sys.stdout.isatty() else rows.values
        write_table(rows.columns, shown)
        if len(shown) < len(rows.values):
            say(f"The first {len(shown)} of {counted(len(rows.values), 'row')}; for all, add --format csv.")


def write_table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Aligned columns that are never cut or wrapped: a value on the screen is the whole value."""
    from rich.cells import cell_len

    cells = [
        [printable(_cell(value)).replace("\n", "\\n").replace("\t", "\\t") for value in row] for row in (columns, *rows)
    ]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    is_numeric = [all(type(row[at]) in (int, float) or row[at] is None for row in rows) for at in range(len(columns))]
    cells.insert(1, ["─" * width for width in widths])
    lines = []
    for row in cells:
        padded = zip(
            row,
            (" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True)),
            is_numeric,
            strict=True,
        )
        lines.append("  ".join(pad + text if right else text + pad for text, pad, right in padded).rstrip())
    write("\n".join(lines))


def _cell(value: Any) -> str:
    return "NULL" if value is None else as_typed(value)


def _write_csv(rows: Rows) -> None:
    guarded = 0
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for row in (rows.columns, *rows.values):
        formulas = [isinstance(value, str) and bool(_FORMULA.match(value)) for value in row]
        guarded += sum(formulas)
        writer.writerow(
            "" if value is None else "'" * formula + as_typed(value)
            for value, formula in zip(row, formulas, strict=True)
        )
    if guarded:
        say(f"{counted(guarded, 'value')} got a leading ' so that no spreadsheet runs it; JSON keeps it as is.")


def _write_markdown(rows: Rows) -> None:
    def line(row: Sequence[Any]) -> str:
        escaped = (re.sub(r"([\\|<>`*\[\]&])", r"\\\1", _cell(value)).replace("\n", "<br>") for value in row)
        return f"| {' | '.join(escaped)} |"

    write("\n".join([line(rows.columns), line(["---"] * len(rows.columns)), *map(line, rows.values)]))

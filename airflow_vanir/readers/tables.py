"""The one reader of users' tables: delimited text, as people and spreadsheets save it.

A table's index holds each row's line in the file, so that every error can name it.
"""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import pandas as pd

from airflow_vanir.core.checks import HUGE
from airflow_vanir.core.errors import ReadError
from airflow_vanir.readers.sources import local_path

MAX_BYTES = 32 * 2**20
MAX_LINES = 500_000
MAX_COLUMNS = 10_000
MAX_CELLS = 5_000_000
HEADER_WITHIN = 30  # rows

_DELIMITERS = "\t;|,"
_END = "\N{END OF TEXT}"
_WORD = re.compile(r"\w")
_SUMS = frozenset({"total", "totals", "grand_total", "sum", "mean", "average"})
_UNITS = frozenset({"", "n", "count", "ms", "s", "sec", "min", "h", "b", "bytes", "usd"})
_SIGNS = {"pct": "% ", "usd": "$ "}  # which a column that names the unit may repeat
_BLANKS = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"})
_FLAGS = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(("false", "no", "n", "0"), False)
_GAPS = " '\N{RIGHT SINGLE QUOTATION MARK}"
_TIME_FORMATS = ["ISO8601"] + [
    day + clock
    for day in ("%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y")
    for clock in ("", " %H:%M", " %H:%M:%S")
]
_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_GAPS}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, other in _OTHER_MARK.items()
}
_PLAIN = {
    mark: str.maketrans({mark: "."} | dict.fromkeys(other + _GAPS)) for mark, other in _OTHER_MARK.items()
}

Row = tuple[int, list[str]]


def read_table(path: str | Path, required: Collection[str] = (), text: Collection[str] = ()) -> pd.DataFrame:
    """The table under the file's header, with column names such as ``instance_type`` for "Instance Type".

    A column of numbers and blanks is parsed, unless ``text`` names it. Any other stays text, with "" for
    a blank. To insist on a column's kind, take it through ``numbers``, ``flags`` or ``texts``.
    """
    try:
        with local_path(path).open("rb") as file:
            table = parse_table(str(path), file, text)
    except OSError as error:
        raise ReadError(f"{path}: {error.strerror}; give the path of a CSV file") from None
    for name in required:
        find_column(table, name)
    return table


def parse_table(path: str, file: IO[bytes], text: Collection[str] = ()) -> pd.DataFrame:
    """``read_table``, for a file that is already open."""
    content = _content(path, file)
    try:
        delimiter, (header_line, header) = _layout(path, content)
        if content.count(delimiter) > MAX_CELLS:
            raise _too_many_cells(path)
        body = (row for row in _rows(content, delimiter) if row[0] > header_line)
        lines, cells = _columns(path, [column_name(name) for name in header], body)
    except csv.Error as error:
        raise ReadError(f"{path}: {error}; check that each quote is closed") from None
    for unit, sign in _SIGNS.items():
        cells |= {
            name: [cell.strip(sign) for cell in c] for name, c in cells.items() if unit in name.split("_")
        }
    marks = _decimal_marks(cells, delimiter)
    parsed = {name: c if name in text else _parsed(c, marks[name]) for name, c in cells.items()}
    table = pd.DataFrame(parsed, index=pd.Index(lines, name="line"))
    table.attrs.update(path=path, marks=marks)
    return table


def column_name(heading: str) -> str:
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


def find_column(table: pd.DataFrame, *names: str, otherwise: Iterable[str] = ()) -> str:
    """The first of ``names`` that the table has. ``otherwise`` holds rarer ones, which errors don't list."""
    for name in (*names, *otherwise):
        if name in table:
            return name
    others = f" (or {', '.join(names[1:])})" if names[1:] else ""
    raise ReadError(
        f"{table.attrs['path']} has no column {names[0]!r}{others}; add it, or rename one of "
        f"{', '.join(table.columns[:12]):.300}"
    )


def cell_error(table: pd.DataFrame, line: int, column: str, way_out: str) -> ReadError:
    value = table[column][line]
    blank = pd.isna(value) or value == ""
    shown = "blank" if blank else repr(value[:60]) if isinstance(value, str) else f"{value:.15g}"
    return ReadError(f"{table.attrs['path']}, line {line}: {column} is {shown}; {way_out}")


def numbers(
    table: pd.DataFrame,
    column: str,
    low: float = 0,
    high: float = HUGE,
    *,
    whole: bool = False,
    blanks: bool = False,
) -> "pd.Series[float]":
    """A column whose every value must be a number in range. With ``blanks``, a blank is NaN."""
    values = table[find_column(table, column)]
    if values.dtype != float:
        mark = table.attrs["marks"][column]
        for line, cell in zip(table.index, values, strict=True):
            if _number(cell, mark) is None:
                raise cell_error(table, line, column, _advice(cell))
        values = pd.Series([_number(cell, mark) for cell in values], table.index, float)
    good = values.between(low, high) & (values % 1 == 0 if whole else True) | (values.isna() & blanks)
    if not good.all():
        span = f"of {low:g} or more" if high == HUGE else f"from {low:g} to {high:,.10g}"
        raise cell_error(table, table.index[~good][0], column, f"give a {'whole ' * whole}number {span}")
    return values


def optional_numbers(
    table: pd.DataFrame, column: str | None, low: float = 0, high: float = HUGE, *, whole: bool = False
) -> list[Any]:
    """``numbers``, with None for a blank, and for every row if there is no such column."""
    if column is None or column not in table:
        return [None] * len(table)
    values = numbers(table, column, low, high, whole=whole, blanks=True).tolist()
    return [None if math.isnan(value) else int(value) if whole else value for value in values]


def flags(table: pd.DataFrame, column: str) -> "pd.Series[bool]":
    """A column of true and false, yes and no, or 1 and 0."""
    values = table[find_column(table, column)].map(lambda v: _FLAGS.get(str(v).lower().removesuffix(".0")))
    if values.isna().any():
        raise cell_error(table, table.index[values.isna()][0], column, "give true or false")
    return values.astype(bool)


def times(table: pd.DataFrame, column: str) -> list[datetime | None]:
    """A column of dates, read as ``text``, with None for a blank. With no zone, a time is in UTC."""
    cells = table[find_column(table, column)].str.removesuffix(" UTC")
    blank = cells == ""
    readings = [pd.to_datetime(cells, format=form, errors="coerce", utc=True) for form in _TIME_FORMATS]
    best = max(readings, key=lambda reading: reading.count())
    unsure = ~best.dt.year.between(1970, 9000) & ~blank
    for other in readings:
        if other.count() == best.count():
            unsure |= (other != best) & ~blank
    if unsure.any():
        way_out = "write it as 2027-01-31 or 2027-01-31 22:15, so that day and month can't be mistaken"
        raise cell_error(table, table.index[unsure][0], column, way_out)
    return [None if pd.isna(time) else time.to_pydatetime(warn=False) for time in best]


def texts(table: pd.DataFrame, column: str) -> "pd.Series[str]":
    """A column, read as ``text``, that has no blank."""
    values = table[find_column(table, column)].astype(str)
    if (values == "").any():
        raise cell_error(table, table.index[values == ""][0], column, "fill it in")
    return values


def _content(path: str, file: IO[bytes]) -> str:
    raw = file.read(MAX_BYTES + 1)
    if len(raw) > MAX_BYTES:
        raise ReadError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a table; split it")
    raw = raw.rstrip(f"{_DELIMITERS} \r\n".encode())  # a spreadsheet can save a million empty rows
    if max(raw.count(b"\n"), raw.count(b"\r")) > MAX_LINES:
        raise ReadError(f"{path} is over the limit of {MAX_LINES:,} lines; split it")
    try:
        return unicodedata.normalize("NFC", raw.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ReadError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None


def _rows(content: str, delimiter: str) -> Iterator[Row]:
    """The rows that hold a letter or digit, bar comments. A quote that is never closed takes in ``_END``."""
    reader = csv.reader(
        chain(io.StringIO(content, newline=""), [_END]), delimiter=delimiter, skipinitialspace=True
    )
    for row in reader:
        cells = [" ".join(cell.split()) for cell in row]
        if any(map(_WORD.search, cells)) and (not cells[0].startswith(("#", "```")) or any(cells[1:])):
            yield reader.line_num, cells


def _layout(path: str, content: str) -> tuple[str, Row]:
    """The delimiter and the header: of the rows of words that stand right above numbers, the widest."""
    best: tuple[tuple[int, bool], str, Row] | None = None
    for delimiter in _DELIMITERS:
        rows = list(islice(_rows(content[: 2**20], delimiter), HEADER_WITHIN))
        numeric = [any(map(_marks_that_fit, cells)) for _, cells in rows]
        for at, row in enumerate(rows[:-1]):
            if at and numeric[at + 1] and len(row[1]) > 1 and _UNITS.issuperset(map(column_name, row[1])):
                raise ReadError(
                    f"{path}, line {row[0]}: it is a row of units; delete it, and name a time's unit in "
                    "its heading, as in duration_ms"
                )
            rank = (sum(map(bool, row[1])), all(numeric[at + 1 : at + 3]))
            is_header = not numeric[at] and numeric[at + 1] and rank[0] > 1
            if is_header and (not best or (rank > best[0] and row[1] != best[2][1])):
                best = (rank, delimiter, row)
    if not best:
        raise ReadError(
            f"{path} is not a table: give a row of two or more names, then rows with numbers, "
            "split by commas, semicolons or tabs"
        )
    return best[1:]


def _columns(path: str, names: list[str], body: Iterator[Row]) -> tuple[list[int], dict[str, list[str]]]:
    if len(names) > MAX_COLUMNS:
        raise ReadError(f"{path} is over the limit of {MAX_COLUMNS:,} columns; drop those that aren't needed")
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise ReadError(f"{path} has two columns named {twice[0]!r:.60}; rename or drop one")
    width = max((at + 1 for at, name in enumerate(names) if name), default=1)
    lines: list[int] = []
    rows = []
    for line, cells in body:
        if cells[-1].endswith(_END):
            raise ReadError(
                f"{path}: a quote after line {lines[-1] if lines else 1} is never closed; close it"
            )
        if column_name(first := next(filter(None, cells))) in _SUMS:
            raise ReadError(f"{path}, line {line}: {first!r:.60} sums up other rows; delete it, or rename it")
        if any(cells[width:]):
            raise ReadError(
                f"{path}, line {line}: it has {len(cells)} values for {width} columns; "
                "put quotes around a value that holds the delimiter, such as a decimal comma"
            )
        if column_name(cells[0]) == names[0] and list(map(column_name, cells[:width])) == names[:width]:
            continue  # two files joined, each with its header
        lines.append(line)
        rows.append(cells + [""] * (width - len(cells)))
        if len(rows) * width > MAX_CELLS:
            raise _too_many_cells(path)
    return lines, {name: [row[at] for row in rows] for at, name in enumerate(names) if name}


def _too_many_cells(path: str) -> ReadError:
    return ReadError(f"{path} is over the limit of {MAX_CELLS:,} cells; split it")


def _marks_that_fit(cell: str) -> str:
    return "".join(mark for mark, number in _NUMBER.items() if number.fullmatch(cell))


def _decimal_marks(cells: dict[str, list[str]], delimiter: str) -> dict[str, str]:
    """Each column's decimal mark, from its own values, or else from the others'; "" if nothing shows it."""
    shown = {name: set(map(_marks_that_fit, set(column))) & _NUMBER.keys() for name, column in cells.items()}
    anywhere = set().union(*shown.values())
    if not anywhere and delimiter == ",":  # plain CSV, where only a quoted "1,234" is in doubt
        return {name: "" if "," in "".join(column) else "." for name, column in cells.items()}
    if anywhere == {"."} and delimiter == ";":  # where commas mark decimals, a version is still 3.5
        anywhere = set()
    return {name: min(m) if len(m := own or anywhere) == 1 else "" for name, own in shown.items()}


def _number(cell: str, mark: str) -> float | None:
    """NaN for a blank, and None for anything that is not exactly one number."""
    if cell.lower() in _BLANKS:
        return math.nan
    readings = {float(cell.translate(_PLAIN[m])) for m in mark or ".," if _NUMBER[m].fullmatch(cell)}
    return readings.pop() if len(readings) == 1 else None


def _parsed(column: list[str], mark: str) -> Sequence[float | str | None]:
    known = {cell: _number(cell, mark) for cell in set(column)}
    return column if None in known.values() or not any(column) else [known[cell] for cell in column]


def _advice(cell: str) -> str:
    if not _marks_that_fit(cell):
        return "give a plain number, with no unit"
    return (
        f"its {'point' if '.' in cell else 'comma'} could mark decimals or thousands; "
        "write numbers with no thousands separator, and decimals with 2 or 4 digits"
    )

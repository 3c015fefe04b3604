"""Finding the header and the rows of a CSV file, as people save it. What is in doubt is refused, with its line."""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from torsor.errors import TorsorError
from torsor.formats import files, limits, paths
from torsor.formats.tables import cells
from torsor.formats.tables.table import Table

_TITLE_LINES = 200  # the most that may come before the header
_SEPARATORS = (",", ";", "\t", "|", " ")

Row = tuple[int, list[str]]  # its line, from 1, and its cells


def read_table(path: Path, time_names: Sequence[str]) -> Table:
    """The header is the line that has a column with one of `time_names`."""
    title = files.title(path, "data")
    text = files.decode(files.read_bytes(paths.as_typed(path), "data", limits.TABLE_SIZE), title)
    if "\0" in text or text.startswith("PK\3\4"):  # a workbook is a zip archive
        raise TorsorError(f"{title} is not text that can be read. Save it as CSV, in UTF-8.")
    line_count = limits.CELLS.require(text.count("\n") + 1, title)
    head = [line[1] for line in itertools.islice(re.finditer(r"(.*)\n?", text), _TITLE_LINES + 1)]
    separator, first, time_column = _find_header(title, head, time_names)
    _require_few_cells(title, text, separator, line_count)
    lines = text.split("\n")
    if separator == " ":
        lines[first] = lines[first].lstrip("# ")
    (_, header), *body = _rows(title, lines, separator, first)
    headings = _headings(header)
    names, units = map(list, zip(*map(cells.split_unit, headings), strict=True))
    body = [row for row in body if row[1] != header and not _is_comment(row[1], len(names))]
    if body and _is_units(body[0][1], time_column):
        given = [cell.strip().strip("()[]") for cell in body.pop(0)[1]]
        units = [unit or (given[k] if k < len(given) else "") for k, unit in enumerate(units)]
    while body and _is_remark(body[-1][1]):
        body.pop()
    table = Table(title, names, units, [line for line, _ in body], [row for _, row in body])
    if not body:
        raise TorsorError(f"{title} has a header but no rows. Add the measurements.")
    for index, row in enumerate(table.rows):
        if any(cell.strip() for cell in row[len(names) :]):
            advice = "With decimal commas, separate the cells by semicolons." if separator == "," else "Remove some."
            raise table.error(index, f"it has {len(row)} cells, but the header has {len(names)}. {advice}")
    return table


def _require_few_cells(title: str, text: str, separator: str, line_count: int) -> None:
    """Counted without splitting the whole text, which takes twenty times its memory."""
    if separator != " ":
        limits.CELLS.require(text.count(separator) + line_count, title)
        return
    count, piece = 0, 2**16
    for start in range(0, len(text), piece):
        count = limits.CELLS.require(count + len(text[start : start + piece].split()), title)


def _rows(title: str, lines: Sequence[str], separator: str, first: int) -> Iterator[Row]:
    """Those that are not empty."""
    source = (line.strip() for line in lines[first:]) if separator == " " else lines[first:]
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
    try:
        line = first + 1
        for row in reader:
            spanned = lines[line : first + reader.line_num]
            if any(cells.is_number(text.split(separator)[0]) and separator in text for text in spanned):
                raise TorsorError(f"{title}, line {line}: a quotation mark is left open over later rows. Close it.")
            if any(cell.strip() for cell in row):
                yield line, row
            line = first + reader.line_num + 1
    except csv.Error as error:
        raise TorsorError(f"{title}, line {line}: {error}. Look for a quotation mark that is left open.") from None


def _headings(header: Sequence[str]) -> list[str]:
    """NumPy writes a header as a comment."""
    headings = [cells.tidy(cell) for cell in (header[0].lstrip("# "), *header[1:])]
    while headings and not headings[-1]:
        headings.pop()
    return headings


def _find_header(title: str, lines: Sequence[str], time_names: Sequence[str]) -> tuple[str, int, int]:
    """The separator, the index of the line, and the column of the time. A title may mention the time too."""
    wanted, found = [cells.fold(name) for name in time_names], None
    for index, whole in enumerate(lines):
        line = whole[: limits.HEADER_LENGTH.most]
        if found and any(cells.is_number(cell) for cell in _split(line, found[0])[found[2] : found[2] + 1]):
            break
        is_comment = found and line.lstrip().startswith("#") and not lines[found[1]].lstrip().startswith("#")
        if is_comment or not any(name in cells.fold(line) for name in wanted):
            continue
        limits.HEADER_LENGTH.require(len(whole), f"{title}, line {index + 1},")
        for separator in _SEPARATORS:
            names = [cells.fold(cells.split_unit(heading)[0]) for heading in _split(line, separator)]
            columns = [names.index(name) for name in wanted if name in names]
            if columns and len(names) > 1:
                found = separator, index, columns[0]
                break
    if found is None:
        start = next((line.strip() for line in lines if line.strip()), None)
        if start is None:
            raise TorsorError(f"{title} is empty. Give it a header and a row for each measurement.")
        raise TorsorError(
            f"{title} has no header with a column {time_names[0]!r} and others beside it; it starts with "
            f"{start[:80]!r}. Add a header, or say which column holds the time: --column time=NAME, or in Python "
            "columns={'time': NAME}."
        )
    return found


def _split(line: str, separator: str) -> list[str]:
    text = line.lstrip("# ") if separator == " " else line
    try:
        return _headings(next(csv.reader([text], delimiter=separator, skipinitialspace=True)) or [""])
    except csv.Error:
        return []


def _is_units(row: Sequence[str], time_column: int) -> bool:
    unit = row[time_column].strip().strip("()[]") if time_column < len(row) else ""
    return bool(unit) and cells.factor(unit, "s") is not None and not any(map(cells.is_number, row))


def _is_comment(row: Sequence[str], width: int) -> bool:
    """A full row may start with a label such as "#1", or with "#N/A"."""
    first = row[0].lstrip()
    return first.startswith("# ") or (first.startswith("#") and len(row) < width)


def _is_remark(row: Sequence[str]) -> bool:
    """Words alone in a row, as under the last of a table."""
    filled = [cells.tidy(cell) for cell in row if cell.strip()]
    return len(filled) == 1 and re.match(r"[+-]?[.,]?\d", filled[0]) is None

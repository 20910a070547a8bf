"""CSV files, as people and spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np

from lake_localizer.core.errors import UserError
from lake_localizer.core.pose import Array

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,3})?", re.IGNORECASE)
_NO_VALUE = ("", "nan", "n/a", "#n/a", "na", "null", "none", "-")
_FORMULA = ("=", "+", "-", "@", "\t", "\r")
Row = tuple[int, dict[str, str]]  # line number, cells


class Table:
    """Its header is the first row that has all the columns in `needs`, in any case."""

    def __init__(self, path: Path, needs: Sequence[str], numeric: Sequence[str]) -> None:
        self.path, self._single, self._named = path, (*needs, *numeric), "name" in needs
        self._delimiter, self.columns, self.rows = self._parse(needs)
        cells = [cells[key] for _, cells in self.rows for key in numeric if key in cells]
        self._has_points = any("." in cell and _NUMBER.fullmatch(cell) for cell in cells)

    def texts(self, column: str) -> list[str]:
        return [cells.get(column, "") for _, cells in self.rows]

    def numbers(self, name: str, limit: float = 1e9, hint: str = "") -> Array:
        """NaN where there is none."""
        values = np.array([self._number(row, name) for row in self.rows], float)
        for index in np.flatnonzero(abs(values) > limit)[:1]:
            raise self.error(self.rows[index], name, f"is out of range{hint}")
        return values

    def _parse(self, needs: Sequence[str]) -> tuple[str, list[str], list[Row]]:
        try:
            text = self.path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise UserError(f"{self.path} is not UTF-8 text: save it as 'CSV UTF-8'") from error
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            try:
                lines = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
                header = next((cells for _, cells in lines if set(needs) <= {cell.lower() for cell in cells}), None)
                body = [
                    (number, cells)
                    for number, cells in lines
                    if any(cells) and cells != header and not self._is_comment(cells)
                ]
            except csv.Error as error:
                raise UserError(f"{self.path}, line {reader.line_num}: {error}") from error
            if header:
                columns = [cell.lower() for cell in header]
                return delimiter, columns, self._rows_of(columns, body)
        raise UserError(f"{self.path} has no header row with the columns {' and '.join(needs)}")

    def _is_comment(self, cells: list[str]) -> bool:
        """A name may start with # too, as in "#3 jetty", and its row then has numbers."""
        return cells[0].startswith("#") and not (self._named and any(map(_NUMBER.fullmatch, cells[1:])))

    def _rows_of(self, columns: list[str], body: list[tuple[int, list[str]]]) -> list[Row]:
        if twice := [name for name in self._single if columns.count(name) > 1]:
            raise UserError(f"{self.path} has two columns named {twice[0]}: remove one")
        for number, cells in body:
            if any(cells[len(columns) :]):
                cure = "with decimal commas, separate the cells by semicolons"
                raise UserError(f"{self.path}, line {number}: more cells than columns; {cure}")
        padding = [""] * len(columns)
        return [(number, dict(zip(columns, cells + padding, strict=False))) for number, cells in body]

    def _decimal(self, row: Row, column: str) -> Decimal | None:
        text = row[1].get(column, "").replace("\N{MINUS SIGN}", "-")
        if not _NUMBER.fullmatch(text):
            return None
        if "," in text and (self._has_points or (self._delimiter == "," and re.search(r",\d{3}$", text))):
            raise self.error(row, column, "may have a decimal comma or a thousands mark: write it like 1234.5")
        return Decimal(text.replace(",", "."))

    def _number(self, row: Row, column: str) -> float:
        if row[1].get(column, "").lower() in _NO_VALUE:
            return math.nan
        if (value := self._decimal(row, column)) is None:
            raise self.error(row, column, "is not a number: write it like 1234.5")
        return float(value)

    def error(self, row: Row, column: str, problem: str) -> UserError:
        return UserError(f"{self.path}, line {row[0]}: {column} {row[1][column]!r} {problem}")


def as_text(text: str) -> str:
    """A user's words as a cell, which no spreadsheet takes for a formula."""
    return f"'{text}" if text.startswith(_FORMULA) else text


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        table = csv.DictWriter(file, columns, extrasaction="ignore")
        table.writeheader()
        table.writerows(rows)

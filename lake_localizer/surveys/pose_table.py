"""A CSV file of poses, as people and spreadsheets save it."""

import csv
import io
import logging
import math
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np

from lake_localizer.core.errors import UserError
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.pose import SECOND, Array, wrap
from lake_localizer.core.track import Track

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,3})?", re.IGNORECASE)
_NO_VALUE = ("", "nan", "n/a", "#n/a", "na", "null", "none", "-")
_NUMERIC_COLUMNS = ("time", "x", "y", "z", "yaw", "latitude", "longitude", "heading")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
Row = tuple[int, dict[str, str]]  # line number, cells


class PoseTable:
    """Its rows are in the order of time."""

    def __init__(self, path: Path, needs: tuple[str, ...] = ("time",)) -> None:
        self._path = path
        self._delimiter, self._columns, rows = self._parse(needs)
        numeric = [cells[key] for _, cells in rows for key in _NUMERIC_COLUMNS if key in cells]
        self._has_points = any("." in cell and _NUMBER.fullmatch(cell) for cell in numeric)
        self._zoneless = False
        stamps = np.array([self._stamp(row) for row in rows], np.int64)
        if self._zoneless:
            logging.getLogger(__name__).warning("%s has times without a zone: they are read as UTC", path)
        order = np.argsort(stamps, kind="stable")
        self.stamps, self._rows = stamps[order], [rows[i] for i in order]

    def texts(self, column: str) -> list[str]:
        return [cells[column] for _, cells in self._rows]

    def numbers(self, name: str, limit: float = 1e9, hint: str = "") -> Array:
        """NaN where there is none."""
        values = np.array([self._number(row, name) for row in self._rows], float)
        for index in np.flatnonzero(abs(values) > limit)[:1]:
            raise self._error(self._rows[index], name, f"is out of range{hint}")
        return values

    def track(self) -> Track:
        column = self.numbers
        for first, second in (("x", "y"), ("y", "x"), ("latitude", "longitude"), ("longitude", "latitude")):
            if first in self._columns and second not in self._columns:
                raise UserError(f"{self._path} has the column {first}, but none named {second}")
        latitude, longitude, frame = column("latitude", 90), column("longitude", 180), None
        x, y = column("x"), column("y")
        if (located := np.isfinite(latitude + longitude) & ((latitude != 0) | (longitude != 0))).any():
            frame = MapFrame.near(latitude[located], longitude[located])
            x, y = np.full((2, len(located)), np.nan)
            x[located], y[located] = frame.to_map(latitude[located], longitude[located])
        yaw = column("yaw", 4 * np.pi, ": yaw is in radians; for degrees from north, name the column heading")
        yaw = np.where(np.isnan(yaw), np.radians(90 - column("heading", 360)), yaw)
        poses = np.column_stack([x, y, np.nan_to_num(column("z")), wrap(yaw)])
        poses[np.isnan(x + y)] = np.nan
        return Track(self.stamps, poses, frame)

    def _parse(self, needs: tuple[str, ...]) -> tuple[str, list[str], list[Row]]:
        try:
            text = self._path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise UserError(f"{self._path} is not UTF-8 text: save it as 'CSV UTF-8'") from error
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            try:
                lines = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
                header = next((cells for _, cells in lines if set(needs) <= {cell.lower() for cell in cells}), None)
                body = [(number, cells) for number, cells in lines if any(cells) and cells != header]
            except csv.Error as error:
                raise UserError(f"{self._path}, line {reader.line_num}: {error}") from error
            if header:
                columns = [cell.lower() for cell in header]
                return delimiter, columns, self._rows_of(columns, body)
        raise UserError(f"{self._path} has no header row with the columns {' and '.join(needs)}")

    def _rows_of(self, columns: list[str], body: list[tuple[int, list[str]]]) -> list[Row]:
        if twice := [name for name in ("image", *_NUMERIC_COLUMNS) if columns.count(name) > 1]:
            raise UserError(f"{self._path} has two columns named {twice[0]}: remove one")
        if not (body := [(number, cells) for number, cells in body if not cells[0].startswith("#")]):
            raise UserError(f"{self._path} has a header but no rows")
        for number, cells in body:
            if any(cells[len(columns) :]):
                cure = "with decimal commas, separate the cells by semicolons"
                raise UserError(f"{self._path}, line {number}: more cells than columns; {cure}")
        padding = [""] * len(columns)
        return [(number, dict(zip(columns, cells + padding, strict=False))) for number, cells in body]

    def _decimal(self, row: Row, column: str) -> Decimal | None:
        text = row[1].get(column, "").replace("\N{MINUS SIGN}", "-")
        if not _NUMBER.fullmatch(text):
            return None
        if "," in text and (self._has_points or (self._delimiter == "," and re.search(r",\d{3}$", text))):
            raise self._error(row, column, "may have a decimal comma or a thousands mark: write it like 1234.5")
        return Decimal(text.replace(",", "."))

    def _number(self, row: Row, column: str) -> float:
        if row[1].get(column, "").lower() in _NO_VALUE:
            return math.nan
        if (value := self._decimal(row, column)) is None:
            raise self._error(row, column, "is not a number: write it like 1234.5")
        return float(value)

    def _stamp(self, row: Row) -> int:
        if (seconds := self._decimal(row, "time")) is None:
            try:
                moment = datetime.fromisoformat(row[1]["time"])
            except ValueError as error:
                raise self._error(row, "time", "is neither seconds nor like 2014-01-06T08:30:57Z") from error
            self._zoneless |= moment.tzinfo is None
            since = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
            seconds = Decimal(since // timedelta(microseconds=1)) / 10**6
        if not 0 <= seconds < 2**31:
            raise self._error(row, "time", "is out of range: give seconds, from 0 up to the year 2038")
        return int(seconds * SECOND)

    def _error(self, row: Row, column: str, problem: str) -> UserError:
        return UserError(f"{self._path}, line {row[0]}: {column} {row[1][column]!r} {problem}")

"""A CSV file of poses."""

import logging
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np

from lake_localizer.core.errors import UserError
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.pose import SECOND, wrap
from lake_localizer.core.table import Row, Table
from lake_localizer.core.track import Track

_NUMERIC_COLUMNS = ("time", "x", "y", "z", "yaw", "latitude", "longitude", "heading")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class PoseTable(Table):
    """Its rows are in the order of time."""

    def __init__(self, path: Path, needs: tuple[str, ...] = ("time",)) -> None:
        super().__init__(path, needs, _NUMERIC_COLUMNS)
        if not self.rows:
            raise UserError(f"{path} has a header but no rows")
        self._zoneless = False
        stamps = np.array([self._stamp(row) for row in self.rows], np.int64)
        if self._zoneless:
            logging.getLogger(__name__).warning("%s has times without a zone: they are read as UTC", path)
        order = np.argsort(stamps, kind="stable")
        self.stamps, self.rows = stamps[order], [self.rows[i] for i in order]

    def track(self) -> Track:
        column = self.numbers
        for first, second in (("x", "y"), ("y", "x"), ("latitude", "longitude"), ("longitude", "latitude")):
            if first in self.columns and second not in self.columns:
                raise UserError(f"{self.path} has the column {first}, but none named {second}")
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

    def _stamp(self, row: Row) -> int:
        if (seconds := self._decimal(row, "time")) is None:
            try:
                moment = datetime.fromisoformat(row[1]["time"])
            except ValueError as error:
                raise self.error(row, "time", "is neither seconds nor like 2014-01-06T08:30:57Z") from error
            self._zoneless |= moment.tzinfo is None
            since = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
            seconds = Decimal(since // timedelta(microseconds=1)) / 10**6
        if not 0 <= seconds < 2**31:
            raise self.error(row, "time", "is out of range: give seconds, from 0 up to the year 2038")
        return int(seconds * SECOND)

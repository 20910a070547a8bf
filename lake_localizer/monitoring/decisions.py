"""Whether the user confirmed or dismissed each finding. A later run knows a finding by its place and its dates."""

from datetime import date
from pathlib import Path

import numpy as np

from lake_localizer.core.errors import UserError
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.pose import Array
from lake_localizer.core.table import Table, write_table

FILE = "decisions.csv"
PLACE = ("object_x", "object_y", "object_latitude", "object_longitude")
COLUMNS = (*PLACE, "last_unchanged", "first_seen", "decision")
CHOICES = ("", "confirmed", "dismissed")
SAME_THING_M = 3.0
Row = dict[str, str]


class Decisions:
    """Of two on one finding, the one that was read last holds."""

    def __init__(self, files: list[Path], map_frame: MapFrame | None) -> None:
        self._rows: list[Row] = []
        for path in files:
            rows = _read(path, map_frame)
            replaced = set(_matches(rows, self._rows))
            self._rows = [row for index, row in enumerate(self._rows) if index not in replaced] + rows

    @classmethod
    def of(cls, out: Path, given: Path | None, map_frame: MapFrame | None) -> "Decisions":
        """The user may have saved an export over an earlier run's file, or typed into its list."""
        earlier = [path for path in (out / "changes.csv", out / FILE) if path.is_file()]
        earlier = [path for path in earlier if path.name == FILE or b"decision" in path.read_bytes()]  # 0.1.0 had none
        return cls(sorted(earlier, key=lambda path: path.stat().st_mtime_ns) + ([given] if given else []), map_frame)

    def on(self, findings: list[Row]) -> list[str]:
        return [self._rows[index]["decision"] if index >= 0 else "" for index in _matches(findings, self._rows)]

    def others(self, findings: list[Row]) -> list[Row]:
        """Those on things that this run did not find, which a later one may find again."""
        matched = set(_matches(findings, self._rows))
        return [row for index, row in enumerate(self._rows) if row["decision"] and index not in matched]

    def write(self, folder: Path, findings: list[Row]) -> None:
        write_table(folder / FILE, COLUMNS, [row for row in findings if row["decision"]] + self.others(findings))


def _matches(findings: list[Row], rows: list[Row]) -> list[int]:
    """For each finding the index of its row, or -1. The nearest pairs are joined first, and a row serves once."""

    def columns(table: list[Row]) -> tuple[Array, ...]:
        places = np.array([complex(float(row["object_x"]), float(row["object_y"])) for row in table])
        return places, *(np.array([row[key] for row in table], "M8[D]") for key in ("last_unchanged", "first_seen"))

    (places, before, since), (their_places, their_before, their_since) = columns(findings), columns(rows)
    overlap = (before[:, None] < their_since) & (their_before < since[:, None]) | (since[:, None] == their_since)
    distances = np.where(overlap, abs(places[:, None] - their_places), np.inf)
    matches = [-1] * len(findings)
    for finding, row in sorted(np.argwhere(distances < SAME_THING_M).tolist(), key=lambda pair: distances[*pair]):
        if matches[finding] < 0 and row not in matches:
            matches[finding] = row
    return matches


def _read(path: Path, map_frame: MapFrame | None) -> list[Row]:
    table = Table(path, COLUMNS[-3:], PLACE)
    x, y, latitude, longitude = map(table.numbers, PLACE, (1e9, 1e9, 90, 180))
    if map_frame and np.isfinite(latitude + longitude).all():  # a model that was trained anew may have another origin
        x, y = map_frame.to_map(latitude, longitude)
    rows = []
    for row, *place in zip(table.rows, x, y, latitude, longitude, strict=True):
        if (decision := row[1]["decision"].lower()) not in CHOICES:
            raise table.error(row, "decision", "is neither confirmed nor dismissed")
        if not np.isfinite(place[:2]).all():
            raise UserError(f"{path}, line {row[0]}: the finding has no object_x and object_y")
        cells = {key: f"{value:.7f}" if np.isfinite(value) else "" for key, value in zip(PLACE, place, strict=True)}
        for key in COLUMNS[-3:-1]:
            try:
                cells[key] = date.fromisoformat(row[1][key]).isoformat()
            except ValueError as error:
                raise table.error(row, key, "is not a date like 2014-07-31: save the dates in that form") from error
        rows.append(cells | {"decision": decision})
    return rows

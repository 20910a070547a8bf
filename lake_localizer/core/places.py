"""Places: the classes of Gout et al., a cell of the camera's position and a sector of its yaw."""

import numpy as np
from numpy.typing import ArrayLike

from lake_localizer.core.pose import Array, wrap

CELL_M = 2.5
SECTOR_DEG = 10
SECTORS = 360 // SECTOR_DEG
NO_SECTOR = -1


def place_of(cameras: ArrayLike) -> Array:
    """Column, row and sector of each camera pose."""
    x, y, _, yaw = np.moveaxis(np.asarray(cameras), -1, 0)
    sector = np.where(np.isnan(yaw), NO_SECTOR, np.floor(np.degrees(yaw) / SECTOR_DEG) % SECTORS)
    return np.stack([np.floor(x / CELL_M), np.floor(y / CELL_M), sector], -1).astype(int)


def centre_of(places: ArrayLike) -> Array:
    column, row, sector = np.moveaxis(np.asarray(places), -1, 0)
    yaw = np.where(sector == NO_SECTOR, np.nan, wrap(np.radians((sector + 0.5) * SECTOR_DEG)))
    return np.stack([(column + 0.5) * CELL_M, (row + 0.5) * CELL_M, np.zeros_like(yaw), yaw], -1)


def name_of(place: ArrayLike) -> str:
    """The cell's south-west corner in metres and the sector's start in degrees, as in `x12.5_y-30.0_yaw270`."""
    column, row, sector = np.asarray(place)
    return f"x{column * CELL_M:.1f}_y{row * CELL_M:.1f}" + (f"_yaw{sector * SECTOR_DEG}" if sector >= 0 else "")


def place_named(name: str) -> Array:
    x, y, *yaw = (float(part.lstrip("xyaw")) for part in name.split("_"))
    return np.array([round(x / CELL_M), round(y / CELL_M), round(yaw[0] / SECTOR_DEG) if yaw else NO_SECTOR])


def steps_between(first: Array, second: Array) -> Array:
    """0 for the same place, 1 for a neighbour in any of column, row and sector. No sector matches every sector."""
    apart = abs(first - second)
    turn = np.minimum(apart[..., 2], SECTORS - apart[..., 2])
    turn = np.where((first[..., 2] == NO_SECTOR) | (second[..., 2] == NO_SECTOR), 0, turn)
    return np.asarray(np.maximum(apart[..., :2].max(-1), turn))

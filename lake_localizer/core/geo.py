"""The map frame: metres east and north of an origin on the lake."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from pyproj import Proj

from lake_localizer.core.pose import Array

MAP_FRAME = "lake_map"


@dataclass(frozen=True)
class MapFrame:
    latitude: float
    longitude: float

    @classmethod
    def near(cls, latitudes: ArrayLike, longitudes: ArrayLike) -> "MapFrame":
        """A round coordinate among these. It is one of them, rounded, so the date line does no harm."""
        latitude, longitude = (np.nanquantile(np.asarray(v), 0.5, method="lower") for v in (latitudes, longitudes))
        return cls(round(float(latitude), 3), round(float(longitude), 3))

    @cached_property
    def _projection(self) -> Proj:
        return Proj(proj="tmerc", lat_0=self.latitude, lon_0=self.longitude, ellps="WGS84")

    def to_map(self, latitude: ArrayLike, longitude: ArrayLike) -> tuple[Array, Array]:
        x, y = self._projection(longitude, latitude)
        return np.asarray(x), np.asarray(y)

    def to_degrees(self, x: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
        longitude, latitude = self._projection(x, y, inverse=True)
        return np.asarray(latitude), np.asarray(longitude)

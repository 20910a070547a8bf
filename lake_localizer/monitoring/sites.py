"""The places that a user asks for: one by `--at`, or a file of named sites."""

import json
import re
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from lake_localizer.core import places
from lake_localizer.core.errors import UserError
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.pose import Array
from lake_localizer.core.table import Table

MAX_SITES, MAX_BYTES = 1000, 10_000_000


class Site(NamedTuple):
    name: str
    target: Array  # x, y, z, and a yaw or NaN


class _Point(BaseModel):
    type: Literal["Point"]
    coordinates: Annotated[list[FiniteFloat], Field(min_length=2)]


class _Feature(BaseModel):
    geometry: _Point
    properties: dict[str, object] | None = None


def site_at(at: str, map_frame: MapFrame | None) -> Site:
    if re.fullmatch(r"x-?\d+(\.\d+)?_y-?\d+(\.\d+)?(_yaw\d+)?", at.strip().lower()):
        return Site(at, places.centre_of(places.place_named(at.strip().lower())))
    numbers = re.split(r"\s*,\s*|\s+", at.strip(" ()"))
    if len(numbers) != 2 or not all(re.fullmatch(r"[+-]?\d+\.?\d*", number) for number in numbers):
        raise UserError(
            f"--at {at}: give LAT,LON in degrees, as in 49.1039,6.2175, or a place's name, as in x12.5_y-30.0_yaw270"
        )
    return _site(at, float(numbers[0]), float(numbers[1]), map_frame)


def read_sites(path: Path, map_frame: MapFrame | None) -> list[Site]:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is too large for a list of at most {MAX_SITES} sites")
    rows = (
        _from_geojson(path, map_frame) if path.suffix.lower() in (".geojson", ".json") else _from_csv(path, map_frame)
    )
    if not 0 < len(rows) <= MAX_SITES:
        raise UserError(f"{path} has {len(rows)} sites: give from 1 to {MAX_SITES}")
    return [_site(name or f"site {n}", first, second, map_frame) for n, (name, first, second) in enumerate(rows, 1)]


def _site(name: str, first: float, second: float, map_frame: MapFrame | None) -> Site:
    x, y = map_frame.to_map(first, second) if map_frame else (first, second)
    return Site(" ".join(name.split()), np.array([x, y, 0, np.nan], float).clip(-1e9, 1e9))


def _from_csv(path: Path, map_frame: MapFrame | None) -> list[tuple[str, float, float]]:
    table = Table(path, ("name",), ("latitude", "longitude", "lat", "lon", "lng", "x", "y"))
    options = [("latitude", "longitude"), ("lat", "lon"), ("lat", "lng")] if map_frame else [("x", "y")]
    if not (columns := next((pair for pair in options if set(pair) <= set(table.columns)), None)):
        raise UserError(f"{path} needs the columns name, {' and '.join(options[0])}")
    first, second = map(table.numbers, columns, (90, 180) if map_frame else (1e9, 1e9))
    for index in np.flatnonzero(np.isnan(first + second))[:1]:
        raise UserError(f"{path}, line {table.rows[index][0]}: the site has no {' and '.join(columns)}")
    return list(zip(table.texts("name"), first, second, strict=True))


def _from_geojson(path: Path, map_frame: MapFrame | None) -> list[tuple[str, float, float]]:
    if not map_frame:
        raise UserError(f"the model was trained without GPS, so {path} means nothing to it: give a CSV with x and y")
    try:
        content = json.loads(path.read_bytes())
        features = [_Feature.model_validate(each) for each in content.get("features", [content])]
    except ValidationError as error:
        raise UserError(f"{path} has a feature that is not a point: give each site as one Point") from error
    except (ValueError, AttributeError, TypeError, RecursionError) as error:
        raise UserError(f"{path} is not GeoJSON ({error}): save it as a FeatureCollection of points") from error
    rows = []
    for feature in features:
        longitude, latitude = feature.geometry.coordinates[:2]
        if abs(latitude) > 90 or abs(longitude) > 180:
            raise UserError(f"{path} has coordinates that are not degrees: save it in WGS 84 (EPSG:4326)")
        name = {key.lower(): value for key, value in (feature.properties or {}).items()}.get("name")
        rows.append(("" if name is None else str(name).strip(), latitude, longitude))
    return rows

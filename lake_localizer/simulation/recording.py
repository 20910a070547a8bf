"""Record a survey of the demo lake as a ROS 2 bag, with its true poses beside it."""

import math
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import repeat
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from lake_localizer.core.errors import UserError
from lake_localizer.core.estimate import seconds_text
from lake_localizer.core.frame import Fix, Frame
from lake_localizer.core.images import EncodedImage, to_jpeg
from lake_localizer.core.outputs import kind_of, whole_file, whole_folder
from lake_localizer.core.pose import SECOND, Mount
from lake_localizer.core.progress import progress
from lake_localizer.core.settings import KINGFISHER_CAMERA, Position, Settings
from lake_localizer.geometry.lens import KINGFISHER_LENS
from lake_localizer.simulation.alterations import altered, passing
from lake_localizer.simulation.camera import TILT, Camera
from lake_localizer.simulation.lake import CENTRE, Lake
from lake_localizer.simulation.voyage import TICKS_PER_SECOND, Voyage, sail
from lake_localizer.simulation.weather import SEASONS, Weather
from lake_localizer.surveys.bag_writer import new_message, write_bag
from lake_localizer.surveys.messages import MessageMaker
from lake_localizer.surveys.survey import SIMULATED

TRUTH_HEADER = "time,latitude,longitude,yaw"
TICK = SECOND // TICKS_PER_SECOND


@dataclass(frozen=True)
class Scenario:
    season: str = "summer"
    seed: int = 0  # of the day: its route, weather and sensor error
    lake: int = 0
    length: float = 300.0  # metres of shore
    laps: float = 1.0
    rate: float = 1.0  # images a second
    gps_error: float = 1.5
    compass_error: float = 3.0
    changes: int = 0  # things added or removed
    waves: float = 0.23  # degrees of pitch and of roll
    calm: bool = False  # the water is a mirror
    made: int | None = None  # how many of the changes have been made by this day; by default all
    passing: int = 0  # boats that are there on this day only

    def __post_init__(self) -> None:
        if self.season not in SEASONS:
            raise UserError(f"there is no season {self.season!r}: choose from {', '.join(SEASONS)}")
        for name, low, high in (
            ("length", 200, 20_000),
            ("laps", 0.001, 100),
            ("rate", 0.05, 10),
            ("waves", 0, 10),
            ("changes", 0, self.length // 30),
            ("passing", 0, self.length // 30),
        ):
            if not low <= getattr(self, name) <= high:
                raise UserError(f"the {name} must be from {low} to {high}")


def truth_beside(survey: Path) -> Path:
    return survey.with_name(f"{survey.name}.truth.csv")


def simulate(out: Path, scenario: Scenario, settings: Settings) -> None:
    season = list(SEASONS).index(scenario.season)
    rng = np.random.default_rng([scenario.lake, season, scenario.seed])
    day = datetime(2014, SEASONS[scenario.season].month, 1, 9, tzinfo=UTC) + timedelta(days=scenario.seed % 3650)
    with whole_file(truth_beside(out), TRUTH_HEADER) as truth, whole_folder(out, SIMULATED) as folder:
        lake = Lake(scenario.length, scenario.lake)
        voyage = sail(lake, scenario.laps, scenario.gps_error, scenario.compass_error, scenario.waves, rng)
        things, changes = altered(lake, scenario.changes, scenario.made)
        things += passing(lake, scenario.passing, rng)
        weather = Weather.draw(scenario.season, rng)
        camera = Camera(lake, things, replace(weather, ripple=0.0) if scenario.calm else weather, rng)
        stamps = round(day.timestamp()) * SECOND + np.arange(len(voyage.poses)) * TICK
        shots = np.unique(np.arange(0, len(stamps) - 0.5, TICKS_PER_SECOND / scenario.rate).round().astype(int))
        ticks = (
            progress(range(len(stamps)), f"Simulating {out.name}")
            if multiprocessing.parent_process() is None
            else range(len(stamps))
        )
        write_bag(
            folder,
            _messages(
                voyage,
                camera,
                ((tick, int(stamps[tick])) for tick in ticks),
                set(shots.tolist()),
                settings.camera.position or KINGFISHER_CAMERA,
            ),
        )
        if changes:
            lines = (
                "{},{},{:.8f},{:.8f},{:.1f}".format(what, t.kind, *CENTRE.to_degrees(t.at.real, t.at.imag), t.width)
                for what, t in changes
            )
            (folder / "true_changes.csv").write_text("\n".join(["change,kind,latitude,longitude,width", *lines, ""]))
        x, y, _, yaw = voyage.poses[shots].T
        rows = zip(map(seconds_text, stamps[shots]), *CENTRE.to_degrees(x, y), yaw, strict=True)
        truth.write_text("\n".join([TRUTH_HEADER, *("{},{:.9f},{:.9f},{:.6f}".format(*row) for row in rows), ""]))


def simulate_seasons(folder: Path, settings: Settings) -> list[Path]:
    """The demo's surveys, winter last. Those that are there already are kept."""
    scenarios = {folder / season: Scenario(season, rate=1 / 3) for season in SEASONS}
    scenarios[folder / "winter"] = Scenario("winter", changes=4)
    # The longest first, so that the workers finish together.
    if missing := [path for path in reversed(scenarios) if kind_of(path) != SIMULATED]:
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), cv2.setNumThreads, (1,)) as pool:
            made = pool.map(simulate, missing, [scenarios[path] for path in missing], repeat(settings))
            list(progress(made, "Simulating four seasons", len(missing)))
    return list(scenarios)


def _messages(
    voyage: Voyage, camera: Camera, ticks: Iterator[tuple[int, int]], shots: set[int], position: Position
) -> Iterator[tuple[str, Any, int]]:
    maker = MessageMaker(new_message, replayed=False)
    fixes = np.column_stack(CENTRE.to_degrees(*voyage.fixes.T)).tolist()
    for tick, stamp in ticks:
        mount = Mount(position, float(voyage.pans[tick]), TILT)
        due = {"pan": mount if tick % 10 == 0 else None, "fix": Fix(*fixes[tick]) if tick % 2 == 0 else None}
        messages = list(maker.readings(stamp, heading=float(voyage.headings[tick]), **due))
        if tick in shots:
            x, y, _, yaw = mount.camera_pose(voyage.poses[tick])
            picture = camera.picture(complex(x, y), math.remainder(yaw, math.tau), *voyage.sway[tick])
            messages += maker.messages(Frame(stamp, EncodedImage(to_jpeg(picture)), None, KINGFISHER_LENS))
        yield from ((role, message, stamp) for role, message in messages)

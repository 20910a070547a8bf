"""Draw what the boat's camera sees: sky, land, things from far to near, their reflection, then the lens."""

from functools import cache

import cv2
import numpy as np

from lake_localizer.core.pose import Array
from lake_localizer.geometry.lens import KINGFISHER_LENS
from lake_localizer.geometry.optics import Optics
from lake_localizer.geometry.rotations import attitude
from lake_localizer.simulation import drawings
from lake_localizer.simulation.lake import Lake, Thing, clouds
from lake_localizer.simulation.weather import Weather

TILT = 0.199948
EYE_HEIGHT = 0.5
# The canvas is a level pinhole view, in which upright things stay upright.
FOCAL, WIDTH, HEIGHT, HORIZON = 620, 720, 520, 410
CANVAS = np.array([[WIDTH / 2, -FOCAL, 0], [HORIZON, 0, -FOCAL], [1, 0, 0]])  # from body axes to its pixels
RAYS, RANGES = 120, np.geomspace(1.5, 125, 150, dtype=np.float32)
MUTED = 0.65 * np.eye(3) + 0.35 * np.array([0.1, 0.55, 0.3])  # the camera's dull colours
SKY_COLUMNS, TILE, TILE_M = 4096, 256, 16.0


class Camera:
    def __init__(self, lake: Lake, things: list[Thing], weather: Weather, rng: np.random.Generator) -> None:
        self._lake, self._things, self._weather, self._rng = lake, things, weather, rng
        self._spots = np.array([thing.at for thing in things])
        self._sizes = np.array([thing.width for thing in things])
        # Each stands still, facing the route. One that turned with the camera would look like a turn of the camera.
        route = lake.route.point(lake.marks[::8], 0.0)
        self._facings = [
            thing.facing or np.exp(1j * np.angle(route[abs(route - thing.at).argmin()] - thing.at)) for thing in things
        ]
        column, row = lake.to_grid(self._spots)
        self._feet = np.maximum(lake.heights[row.astype(int), column.astype(int)] - 0.15, weather.level - 0.1)
        self._feet[[thing.kind == "wall" for thing in things]] = 1.5  # so that the walls of a house meet
        self._day = int(rng.integers(2**31))
        self._drawing = cache(self._make_drawing)
        self._sky, self._land = self._make_sky(), self._make_land()
        self._grain = cv2.merge([(128 + 15 * clouds(rng, (TILE, TILE), 3, 2)).clip(0, 255).astype(np.uint8)] * 4)
        lens = KINGFISHER_LENS
        pixels = np.stack(np.meshgrid(np.arange(lens.width), np.arange(lens.height)), -1) + 0.5
        left, up = Optics(lens, TILT).unproject(pixels.reshape(-1, 2) / (lens.width, lens.height)).T.astype(np.float32)
        self._pixels = np.column_stack([WIDTH / 2 - FOCAL * left, HORIZON - FOCAL * up]).reshape(lens.height, -1, 2)

    def picture(self, position: complex, yaw: float, pitch: float = 0.0, roll: float = 0.0) -> Array:
        left = ((WIDTH / 2 - np.arange(WIDTH)) / FOCAL).astype(np.float32)
        bearings = (-(yaw + np.arctan(left)) / (2 * np.pi) * SKY_COLUMNS).astype(int)
        canvas = self._sky.take(bearings, 1, mode="wrap").view(np.uint8).reshape(HEIGHT, WIDTH, 4)
        skyline, waterline = self._draw_land(canvas, position, yaw, left)
        self._draw_things(canvas, position, yaw, skyline)
        self._draw_water(canvas, waterline)
        where = cv2.perspectiveTransform(self._pixels, CANVAS @ attitude(0, pitch, roll) @ np.linalg.inv(CANVAS))
        image = cv2.remap(canvas, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        # Against the sun the shore is darker, and veiled by glare.
        against = np.cos(yaw - self._weather.sun) * (1 - self._weather.overcast)
        gain, veil = np.diag(self._weather.light * (0.98 - 0.14 * against)), np.full(3, 6 + 26 * max(0, against) ** 3)
        return cv2.transform(cv2.cvtColor(image, cv2.COLOR_BGRA2BGR), np.column_stack([gain @ MUTED, veil]))

    def _make_sky(self) -> Array:
        overcast, height = self._weather.overcast, np.linspace(1.2, 0, HEIGHT)[:, None, None]
        clear = np.array([222, 212, 196]) - height * np.array([45, 72, 100]) * (1 - 0.6 * overcast)
        half = cv2.resize(clouds(self._rng, (HEIGHT, SKY_COLUMNS // 8), 110, 5), (SKY_COLUMNS // 2, HEIGHT))
        puffs = np.hstack([half, half[:, ::-1]])[..., None]  # so that the panorama has no seam
        cover = np.clip(0.7 * puffs + 2 * overcast - 0.8, 0, 1)
        sky = (clear * (1 - cover) + (226 - 13 * puffs) * cover).clip(0, 255).astype(np.uint8)
        return cv2.cvtColor(sky, cv2.COLOR_BGR2BGRA).view(np.uint32)[..., 0]

    def _make_land(self) -> Array:
        season, inland, cell = self._weather.season, self._lake.inland, self._lake.cell
        lasting = clouds(np.random.default_rng([self._lake.seed, 2]), inland.shape, 7 / cell, 3)
        land = np.full((*inland.shape, 3), season.grass, np.uint8)
        land[(inland < 0.9 + 0.6 * lasting) | (lasting > 1.7)] = 58, 78, 96
        land[abs(inland - 11) < 0.7] = 135, 150, 162
        if season.snow:
            land[(clouds(self._rng, inland.shape, 4 / cell, 3) < 4 * season.snow - 2) & (inland > 0.7)] = drawings.SNOW
        shade = (128 + 8 * lasting + 9 * clouds(self._rng, inland.shape, 5 / cell, 2)).clip(0, 255).astype(np.uint8)
        return cv2.cvtColor(cv2.multiply(land, cv2.merge([shade] * 3), scale=1 / 128), cv2.COLOR_BGR2BGRA)

    def _make_drawing(self, kind: str, shape: int) -> list[Array]:
        """At halving sizes, so that far things do not flicker."""
        key = [drawings.KINDS.index(kind), shape]
        rngs = np.random.default_rng([self._lake.seed, 3, *key]), np.random.default_rng([self._day, *key])
        sizes = [drawings.draw(kind, self._weather.season, *rngs)]
        for _ in range(5):
            sizes.append(cv2.resize(sizes[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        return sizes

    def _draw_land(self, canvas: Array, position: complex, yaw: float, left: Array) -> tuple[Array, Array]:
        """Give the top row of the land up to each range along each ray, and the row of the water's edge."""
        level, ways = self._weather.level, (np.exp(1j * yaw) * (1 + 1j * left)).astype(np.complex64)
        rays = ways[WIDTH // RAYS // 2 :: WIDTH // RAYS]
        grid = self._lake.to_grid(position + rays[:, None] * RANGES)
        heights = cv2.remap(self._lake.heights, *grid, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) - level
        skyline = np.minimum.accumulate(HORIZON - FOCAL * (heights.clip(0) - EYE_HEIGHT) / RANGES, axis=1)
        dry = np.where((heights > 0).any(1), (heights > 0).argmax(1), len(RANGES) - 1).clip(1)
        wet_height, dry_height = heights[np.arange(RAYS), dry - 1], heights[np.arange(RAYS), dry]
        edge = RANGES[dry - 1] + np.diff(RANGES)[dry - 1] * (-wet_height / (dry_height - wet_height + 1e-6)).clip(0, 1)
        waterline, ridge = (
            cv2.resize(a[None], (WIDTH, 1))[0] for a in (HORIZON + FOCAL * EYE_HEIGHT / edge, skyline[:, -1])
        )
        top, bottom = max(0, int(ridge.min())), min(HEIGHT, int(waterline.max()) + 2)
        rows = np.arange(top, bottom)
        ranges = np.array([np.interp(-rows, -line, RANGES) for line in skyline], np.float32).T
        seen = cv2.resize(ranges, (WIDTH, len(rows))) * ways + np.complex64(position)
        colour = cv2.remap(self._land, *self._lake.to_grid(seen), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        fine = (seen - np.complex64(TILE_M * np.round(position / TILE_M))) * np.float32(TILE / TILE_M)
        grain = cv2.remap(self._grain, fine.real.copy(), fine.imag.copy(), cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
        cv2.copyTo(
            cv2.multiply(colour, grain, scale=1 / 128), (rows[:, None] > ridge).view(np.uint8), canvas[top:bottom]
        )
        return skyline, waterline

    def _draw_things(self, canvas: Array, position: complex, yaw: float, skyline: Array) -> None:
        local = (self._spots - position) * np.exp(-1j * yaw)
        in_view = (
            (local.real > 2.5) & (local.real < RANGES[-1]) & (abs(local.imag) < 0.6 * local.real + self._sizes / 2)
        )
        for index in sorted(np.flatnonzero(in_view), key=lambda i: -abs(local[i])):
            thing, at = self._things[index], local[index]
            facing = self._facings[index] * np.exp(-1j * yaw)
            ends = at + np.array([-0.5j, 0.5j]) * facing * thing.width * (-1 if thing.mirrored else 1)
            if (thing.facing and (facing / at).real >= 0) or ends.real.min() < 1:
                continue
            foot = self._feet[index] - self._weather.level - EYE_HEIGHT
            columns = np.tile(WIDTH / 2 - FOCAL * ends.imag / ends.real, 2)
            rows = HORIZON - FOCAL * np.concatenate([(foot + thing.height) / ends.real, foot / ends.real])
            ray = int(np.clip(columns.mean() * RAYS / WIDTH, 0, RAYS - 1))
            hidden_below = skyline[ray, max(0, np.searchsorted(RANGES, at.real) - 2)] + 4
            self._paste(canvas, self._drawing(thing.kind, thing.shape), np.column_stack([columns, rows]), hidden_below)

    def _paste(self, canvas: Array, sizes: list[Array], corners: Array, hidden_below: float) -> None:
        left, top = np.maximum(corners.min(0), 0).astype(int)
        right, bottom = np.minimum(corners.max(0) + 1, (WIDTH, min(HEIGHT, hidden_below))).astype(int)
        if right <= left or bottom <= top:
            return
        drawing = sizes[int(np.clip(np.log2(1.3 * drawings.SIDE / np.ptp(corners[:, 1])), 0, len(sizes) - 1))]
        square = np.array([(0, 0), (1, 0), (0, 1), (1, 1)], np.float32) * (len(drawing) - 1)
        warp = cv2.getPerspectiveTransform(square, (corners - (left, top)).astype(np.float32))
        layer, behind = cv2.warpPerspective(drawing, warp, (right - left, bottom - top)), canvas[top:bottom, left:right]
        clear = cv2.cvtColor(cv2.bitwise_not(cv2.extractChannel(layer, 3)), cv2.COLOR_GRAY2BGRA)
        cv2.add(cv2.multiply(behind, clear, scale=1 / 255), layer, behind)

    def _draw_water(self, canvas: Array, waterline: Array) -> None:
        top = min(HEIGHT - 2, int(waterline.min()))
        rows = np.arange(top, HEIGHT, dtype=np.float32)[:, None]
        waves = cv2.resize(self._rng.standard_normal((len(rows) // 2 + 1, 22), np.float32), (WIDTH, len(rows)))
        waves = waves * (rows - HORIZON) * np.float32(self._weather.ripple / 40)
        x, y = np.arange(WIDTH, dtype=np.float32) + waves, 2 * waterline - rows - 3 * abs(waves)
        mirrored = cv2.remap(canvas, x, y.astype(np.float32), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        water = cv2.add(cv2.convertScaleAbs(mirrored, alpha=0.5), np.array([22.0, 34.0, 34.0, 0.0]))
        cv2.copyTo(water, (rows > waterline).view(np.uint8), canvas[top:])

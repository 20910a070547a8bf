"""Things that appear on the demo lake's shore, or go."""

import numpy as np

from lake_localizer.simulation.lake import SHAPES, Lake, Thing

ADDITIONS = (  # kind, width, height, metres inland
    ("boat", 3.6, 2.0, -1.5),
    ("shed", 2.8, 2.4, 0.6),
    ("conifer", 2.6, 4.5, 0.5),
    ("bush", 3.6, 2.6, 0.2),
)
MIN_SIZE_M, FRONT_ROW_M = 2.0, 3.0


def altered(lake: Lake, count: int, made: int | None = None) -> tuple[list[Thing], list[tuple[str, Thing]]]:
    """The lake's things after the first `made` of `count` changes, and those changes. They are the same every day."""
    planned = _planned(lake, count)
    changes = [planned[index] for index in sorted(np.random.default_rng([lake.seed, 5]).permutation(count)[:made])]
    gone = [thing for what, thing in changes if what == "removed"]
    kept = [thing for thing in lake.things if thing not in gone]
    return kept + [thing for what, thing in changes if what == "added"], changes


def passing(lake: Lake, count: int, rng: np.random.Generator) -> list[Thing]:
    """Boats that are there for one day only."""
    return [_addition(lake, 0, index, rng) for index in rng.choice(len(lake.shore), count)] if count else []


def _addition(lake: Lake, number: int, index: int, rng: np.random.Generator) -> Thing:
    kind, width, height, inland = ADDITIONS[number % len(ADDITIONS)]
    return Thing(kind, int(rng.integers(SHAPES)), lake.shore[index] + lake.landward[index] * inland, width, height)


def _planned(lake: Lake, count: int) -> list[tuple[str, Thing]]:
    """Along the main shore, additions and removals in turn."""
    rng, things, made = np.random.default_rng([lake.seed, 4]), list(lake.things), []
    start, end = lake.island_span  # where the camera looks away
    watched = np.concatenate([np.flatnonzero(lake.marks > end + 10), np.flatnonzero(lake.marks < start - 10)])
    for number, share in enumerate((np.arange(count) + rng.uniform(0.3, 0.7, count)) / max(count, 1)):
        index = watched[int(share * len(watched))]
        if number % 2 == 0:
            things.append(thing := _addition(lake, number // 2, index, rng))
        else:
            large = (thing for thing in things if min(thing.width, thing.height) >= MIN_SIZE_M)
            front = (thing for thing in large if abs(lake.shore - thing.at).min() < FRONT_ROW_M)
            things.remove(thing := min(front, key=lambda thing: abs(thing.at - lake.shore[index])))
        made.append(("removed" if number % 2 else "added", thing))
    return made

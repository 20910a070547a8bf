"""Methods are found by their entry points, this package's own four among them."""

from importlib.metadata import entry_points
from typing import Any

from lake_localizer.core.errors import UserError, one_line

METHODS, TRAINERS = "lake_localizer.methods", "lake_localizer.trainers"


def find(group: str, name: str) -> Any:
    """The entry point, without importing anything."""
    points = entry_points(group=group)
    if name not in points.names:
        cure = f"choose from {', '.join(sorted(points.names))}, or install the package that has it"
        raise UserError(f"there is no method {name}: {cure if points else 'install lake_localizer again'}")
    return points[name]


def load(group: str, name: str) -> Any:
    try:
        return find(group, name).load()
    except (ImportError, AttributeError) as error:
        raise UserError(f"the method {name} cannot be loaded ({one_line(error)}): install its package again") from error

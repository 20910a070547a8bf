"""The views of many surveys, each of which is worked on once and then kept on disk."""

import hashlib
import logging
import os
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
from platformdirs import user_cache_path

import lake_localizer
from lake_localizer.core.locks import sole_writer
from lake_localizer.localization.keyframes.encoder import INT8_GRAPH
from lake_localizer.localization.localizer import Localizer
from lake_localizer.monitoring.anchors import Anchors, Nodes
from lake_localizer.monitoring.views import Views, find_views, keyframe_method
from lake_localizer.surveys.survey import Survey

CACHE_LIMIT = "20G"
MAX_LOST = 0.05  # a survey that was lost for more gets another try when the map has grown
SOURCES = (
    "core",
    "geometry",
    "surveys",
    "localization",
    "evaluation/run.py",
    "monitoring/views.py",
    "monitoring/anchors.py",
)


def cache_folder() -> Path:
    return Path(os.environ.get("LAKE_LOCALIZER_CACHE") or user_cache_path("lake_localizer"))


def series_of(localizer: Localizer, surveys: list[Survey]) -> list[Views]:
    """By date, on the model's present map. A survey that is named twice counts once."""
    keyframe_method(localizer)
    memory, nodes = joblib.Memory(cache_folder(), mmap_mode="r", verbose=0), Nodes(localizer.model)
    cached, method = memory.cache(_anchored_views, ignore=["localizer", "survey", "nodes"]), _method(localizer)
    series: list[Views] = []
    for survey in surveys:
        key = joblib.hash((survey.fingerprint(), method))
        with sole_writer(cache_folder() / key):
            views, anchors = cached(key, localizer, survey, nodes)
            cameras = nodes.place(anchors)
            if cameras is None or (views.lost > MAX_LOST and not np.isin(nodes.surveys, anchors.surveys).all()):
                cached.call_and_shelve(key, localizer, survey, nodes).clear()
                views, anchors = cached(key, localizer, survey, nodes)
                cameras = nodes.place(anchors)
        if original := next((each for each in series if each.is_same_as(views)), None):
            logging.getLogger(__name__).warning("%s is a copy of %s, and counts once", survey.name, original.name)
        else:
            # Each array that stays mapped holds a file open, so only the large ones do.
            small = {
                name: np.array(getattr(views, name)) for name in ("stamps", "attitudes", "seen", "axes", "offsets")
            }
            series.append(replace(views, name=survey.name, cameras=cameras, **small))
    memory.reduce_size(CACHE_LIMIT)
    return sorted(series, key=lambda views: views.start) if all(views.dated for views in series) else series


def _anchored_views(key: str, localizer: Localizer, survey: Survey, nodes: Nodes) -> tuple[Views, Anchors]:
    views = find_views(localizer, survey)
    return views, nodes.tie(views.cameras)


def _method(localizer: Localizer) -> object:
    """All that a survey's views depend on, but for its own files and the map."""
    package, code, manifest = Path(lake_localizer.__file__).parent, hashlib.sha256(), localizer.model.manifest
    for source in SOURCES:
        for file in sorted((package / source).rglob("*.py")) or [package / source]:
            code.update(file.read_bytes())
    settings = localizer.settings.model_dump_json(exclude={"runtime", "origin", "model"})
    return code.digest(), manifest.checksums[INT8_GRAPH], repr((manifest.lens, manifest.view, manifest.zoom)), settings

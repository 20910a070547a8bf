"""The poses to compare a survey's estimates with."""

from pathlib import Path

import numpy as np

from lake_localizer.core.errors import UserError
from lake_localizer.core.track import Track
from lake_localizer.surveys.pose_table import PoseTable
from lake_localizer.surveys.survey import Survey


def reference_track(survey: Survey, table: Path | None) -> Track:
    """A row per frame: from the table of true poses if there is one, or else as recorded."""
    if table is None:
        reference = survey.reference()
        survey.notices += [text for text in reference.notices + reference.clashes if text not in survey.notices]
        return reference.base
    stamps = np.array([frame.stamp for frame in survey.frames()], np.int64)
    track = PoseTable(table).track().at(stamps, survey.settings.gps.max_gap_s)
    if not track.known.any():
        cure = "it needs the column time, in the images' seconds, and x and y or latitude and longitude"
        raise UserError(f"{table} has no pose at the time of any frame of {survey.name}: {cure}")
    return track

"""What `inspect` says of a survey."""

from dataclasses import asdict
from typing import Any

import numpy as np

from lake_localizer.core.errors import UserError
from lake_localizer.core.pose import Array
from lake_localizer.surveys.survey import Survey
from lake_localizer.surveys.topics import ROLE_TYPES


def summarize(survey: Survey) -> dict[str, Any]:
    summary: dict[str, Any] = {
        "path": str(survey.path),
        "format": survey.format,
        "frames": survey.frame_count,
        "posed_frames": 0,
        "duration_s": round(survey.duration_s, 3),
        "topics": {name: topic.count for name, topic in sorted(survey.topics.items())},
        "roles": {role: survey.roles.chosen.get(role) for role in ROLE_TYPES},
        "lens": None,
        "mounts": {},
        "declared": {},
        "near": None,
        "skipped": {},
        "notices": survey.notices,
        "problems": list(survey.roles.problems.values()),
    }
    try:
        reference = survey.reference()
    except UserError:
        if not survey.roles.problems:
            raise
        return summary
    problems = reference.clashes + list(filter(None, [survey.why_unlabelled()]))
    frame, position_variances = reference.base.frame, reference.position_covariances[:, ::2].mean(1)
    declared = {
        "gps_sigma_m": _median(np.sqrt(position_variances)),
        "compass_sigma_deg": _median(np.degrees(np.sqrt(reference.heading_variances))),
    }
    return summary | {
        "frames": len(reference.base.stamps),
        "posed_frames": int(reference.camera.known.sum()),
        "lens": reference.lens and asdict(reference.lens),
        "mounts": {key: choice._asdict() for key, choice in sorted(reference.mounts.items())},
        "declared": {key: value for key, value in declared.items() if value is not None},
        "near": [frame.latitude, frame.longitude] if frame else None,
        "skipped": dict(reference.skipped),
        "notices": survey.notices + reference.notices,
        "problems": summary["problems"] + problems,
    }


def _median(values: Array) -> float | None:
    return round(float(np.nanmedian(values)), 4) if np.isfinite(values).any() else None

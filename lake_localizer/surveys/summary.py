"""What `inspect` says of a survey."""

from typing import Any

from lake_localizer.core.errors import UserError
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
    frame = reference.base.frame
    return summary | {
        "frames": len(reference.base.stamps),
        "posed_frames": int(reference.camera.known.sum()),
        "near": [frame.latitude, frame.longitude] if frame else None,
        "skipped": dict(reference.skipped),
        "notices": survey.notices + reference.notices,
        "problems": summary["problems"] + reference.clashes,
    }

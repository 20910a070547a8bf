"""Which topic plays which role."""

from dataclasses import dataclass, field
from pathlib import PurePosixPath

from lake_localizer.core.settings import Topics

KINGFISHER_TOPICS = {
    "image": "axis/image_raw/compressed",
    "camera_info": "axis/camera_info",
    "pan": "axis/joint_states",
    "fix": "gps/fix",
    "heading": "imu/data",
}
ROLE_TYPES = {  # best first
    "image": ("CompressedImage", "Image"),
    "camera_info": ("CameraInfo",),
    "pan": ("Axis", "JointState"),
    "fix": ("NavSatFix",),
    "heading": ("CompassKF", "Imu"),
}


@dataclass
class Topic:
    type: str
    count: int
    definition: str = ""

    @property
    def kind(self) -> str:
        return self.type.rpartition("/")[2]


@dataclass
class Roles:
    chosen: dict[str, str] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)  # by role; they matter only to who needs that role


def choose_roles(topics: dict[str, Topic], named: Topics) -> Roles:
    roles = Roles()
    for role, kinds in ROLE_TYPES.items():
        typed = [name for name, topic in topics.items() if topic.kind in kinds and not _is_ours(name, topics)]
        if wanted := getattr(named, role):
            typed_as_named = [name for name in typed if name.lstrip("/") == wanted.lstrip("/")]
            if not typed_as_named:
                roles.problems[role] = f"topics.{role} is {wanted}, but the bag has {', '.join(typed) or 'none'}"
                continue
            typed = typed_as_named
        options = _narrowed(role, [name for name in typed if topics[name].count], topics, roles.chosen.get("image", ""))
        if len(options) == 1:
            roles.chosen[role] = options[0]
        elif options:
            roles.problems[role] = f"several {role} topics ({', '.join(options)}): name one with topics.{role}"
        elif role == "image":
            found = f"{', '.join(typed)} has no messages" if typed else "no image topic"
            roles.problems[role] = f"{found}: record the camera's topic, or name another with topics.image"
    return roles


def _narrowed(role: str, names: list[str], topics: dict[str, Topic], camera: str) -> list[str]:
    def prefer(keep: list[str]) -> list[str]:
        return keep or names

    names = prefer([name for name in names if not name.startswith(("/replay/", "/demo/"))])
    if role == "image":
        names = prefer([name for name in names if "depth" not in name.lower()])
        return [name for name in names if f"{name}/compressed" not in names]
    names = prefer([name for name in names if topics[name].kind == ROLE_TYPES[role][0]])
    if role in ("camera_info", "pan"):
        shared = {name: len(set(PurePosixPath(name).parents) & set(PurePosixPath(camera).parents)) for name in names}
        names = [name for name in names if shared[name] == max(shared.values())]
    return prefer([name for name in names if name.endswith(KINGFISHER_TOPICS[role])])


def _is_ours(name: str, topics: dict[str, Topic]) -> bool:
    """Whether a localizer published it: known by the node's name or, if that was changed, by its other topics."""
    if name.endswith("/debug_image/compressed"):
        return True
    node = name.rpartition("/")[0]
    siblings = {(part, topics[f"{node}/{part}"].kind) for part in ("status", "place") if f"{node}/{part}" in topics}
    renamed = bool(siblings & {("status", "DiagnosticArray"), ("place", "Classification")})
    return name.endswith("/fix") and (renamed or node.rpartition("/")[2].startswith("lake_localizer"))

"""Which topic plays which role."""

import re
from collections.abc import Callable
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
DEFAULT_TOPICS = KINGFISHER_TOPICS | {"zoom": "axis/ptz_state", "tf_static": "/tf_static"}
ROLE_TYPES = {  # best first
    "image": ("CompressedImage", "Image", "FFMPEGPacket", "CompressedVideo"),
    "camera_info": ("CameraInfo",),
    "pan": ("Axis", "Ptz", "JointState", "PtzState"),
    "zoom": ("PtzState",),
    "fix": ("NavSatFix", "GPSFix"),
    "heading": ("CompassKF", "Compass", "Imu", "QuaternionStamped", "Float64"),
    "tf_static": ("TFMessage", "tfMessage"),
}
# These types carry all sorts of things, so unless the settings name the topic, its own name must say what it is.
NEEDED_NAMES = {"QuaternionStamped": "heading", "Float64": "compass_hdg$", "TFMessage": "tf_static$"}
NEEDED_NAMES["tfMessage"] = NEEDED_NAMES["TFMessage"]
TRANSPORTS = ("compressed", "ffmpeg", "foxglove")  # image_transport appends them to the base topic
_PIPELINE = ("image_color", "image_raw", "image_rect_color", "image", "image_mono", "image_rect")  # best first


@dataclass
class Topic:
    type: str
    count: int
    definition: str = ""
    ros1: bool = False

    @property
    def kind(self) -> str:
        return self.type.rpartition("/")[2]


@dataclass
class Roles:
    chosen: dict[str, str] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)  # by role; they matter only to who needs that role


def base_topic(name: str) -> str:
    return re.sub(rf"/({'|'.join(TRANSPORTS)}|zstd)$", "", name)


def candidates(role: str, topics: dict[str, Topic], named: Topics) -> list[str]:
    """The topics that could play the role, by their types and names."""
    typed = [name for name, topic in topics.items() if topic.kind in ROLE_TYPES[role] and not _is_ours(name, topics)]
    if wanted := getattr(named, role):
        exact = [name for name in typed if name.strip("/") == wanted.strip("/")]
        carried = [name for name in typed if base_topic(name).strip("/") == wanted.strip("/")]
        return exact if any(topics[name].count for name in exact) else carried or exact
    orders = re.compile(r"(^|/)(cmd|command)(/|$)")  # what a head is told to do has the type of what it did
    return [
        name for name in typed if re.search(NEEDED_NAMES.get(topics[name].kind, ""), name) and not orders.search(name)
    ]


def choose_roles(topics: dict[str, Topic], named: Topics, is_silent: Callable[[str, str], bool]) -> Roles:
    """`is_silent` says whether a topic's first messages hold nothing for a role, as the wheels' joint states do."""
    roles = Roles()
    heard = {role: [name for name in candidates(role, topics, named) if topics[name].count] for role in ROLE_TYPES}
    heads = [name for name in heard["pan"] if not is_silent("pan", name)]
    for role, names in heard.items():
        names = _prefer(names, lambda name: not name.startswith(("/replay/", "/demo/")))
        if role == "image":
            options = _best_images(names, topics, heads)
        else:
            names = [name for name in names if not is_silent(role, name)] or names
            camera = roles.chosen.get("image", "")
            if role == "zoom" and not named.zoom:  # another camera's zoom must not blind this one
                names = [
                    name for name in names if PurePosixPath("/", name).parent in PurePosixPath("/", camera).parents
                ]
            options = _best_sensors(role, names, topics, camera)
        if len(options) == 1:
            roles.chosen[role] = options[0]
        elif options:
            roles.problems[role] = f"several {role} topics ({', '.join(options)}): name one with topics.{role}"
        elif (wanted := getattr(named, role)) and not candidates(role, topics, named):
            others = ", ".join(candidates(role, topics, Topics())) or "none"
            roles.problems[role] = f"topics.{role} is {wanted}, but the bag has {others}"
        elif role == "image":
            empty = ", ".join(candidates(role, topics, named))
            found = f"{empty} has no messages" if empty else f"no image topic{_unread(topics)}"
            roles.problems[role] = f"{found}: record the camera's topic, or name another with topics.image"
    return roles


def _unread(topics: dict[str, Topic]) -> str:
    names = [f"{name} is a {topic.type}" for name, topic in topics.items() if re.search("image|video", name)]
    return f" of a type that can be read ({', '.join(names)})" if names else ""


def _prefer(names: list[str], rank: Callable[[str], object]) -> list[str]:
    """Those of the highest rank."""
    ranks = [rank(name) for name in names]
    return [name for name, each in zip(names, ranks, strict=True) if each == max(ranks)]  # type: ignore[type-var]


def _shared(first: str, second: str) -> int:
    """How many namespaces two topics have in common."""
    return len(set(PurePosixPath("/", first).parents) & set(PurePosixPath("/", second).parents)) - 1


def _best_images(names: list[str], topics: dict[str, Topic], heads: list[str]) -> list[str]:
    """One topic for each camera; of several cameras, those whose namespace has a pan."""
    cameras: dict[str, list[tuple[int, int, str]]] = {}
    for name in _prefer(names, lambda name: not re.search("depth|/zstd$", name, re.IGNORECASE)):
        namespace, _, stage = base_topic(name).rpartition("/")
        camera, order = (namespace, _PIPELINE.index(stage)) if stage in _PIPELINE else (base_topic(name), 0)
        cameras.setdefault(camera, []).append((ROLE_TYPES["image"].index(topics[name].kind), order, name))
    best = [min(options)[-1] for options in cameras.values()]
    return _prefer(best, lambda name: max((_shared(name, head) for head in heads), default=0))


def _best_sensors(role: str, names: list[str], topics: dict[str, Topic], camera: str) -> list[str]:
    names = _prefer(names, lambda name: -ROLE_TYPES[role].index(topics[name].kind))
    if role not in ("fix", "heading"):
        names = _prefer(names, lambda name: _shared(name, camera))
    names = _prefer(names, lambda name: name.endswith(DEFAULT_TOPICS[role]))
    names = _prefer(names, lambda name: name.strip("/") == DEFAULT_TOPICS[role].strip("/"))
    if role in ("fix", "heading"):
        # A driver's own topic before a filter's, and Clearpath's first sensor of a kind before its others.
        names = _prefer(names, lambda name: name.endswith(("/fix", "/data")))
        if len({re.sub(r"_\d+/", "/", name) for name in names}) == 1:
            return [min(names)]
    return names


def _is_ours(name: str, topics: dict[str, Topic]) -> bool:
    """Whether a localizer published it: known by the node's name or, if that was changed, by its other topics."""
    if name.endswith("/debug_image/compressed"):
        return True
    node = name.rpartition("/")[0]
    siblings = {(part, topics[f"{node}/{part}"].kind) for part in ("status", "place") if f"{node}/{part}" in topics}
    renamed = bool(siblings & {("status", "DiagnosticArray"), ("place", "Classification")})
    return name.endswith("/fix") and (renamed or node.rpartition("/")[2].startswith("lake_localizer"))

"""ROS 1 and ROS 2 bags, in one file or in many."""

import struct
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zstandard
from rosbags.serde import SerdeError
from rosbags.typesys import TypesysError

from lake_localizer.core.errors import Unusable, UserError, one_line
from lake_localizer.core.frame import Frame
from lake_localizer.core.pose import SECOND
from lake_localizer.core.settings import Settings
from lake_localizer.surveys.assembler import Assembler
from lake_localizer.surveys.definitions import deserializer
from lake_localizer.surveys.headings import UNCHANGED, read_heading
from lake_localizer.surveys.mcap_file import McapFile
from lake_localizer.surveys.readings import read_pan_tilts
from lake_localizer.surveys.reference import Reference
from lake_localizer.surveys.sensor_log import SensorLog
from lake_localizer.surveys.storage import Ros1File, SqliteFile, Storage
from lake_localizer.surveys.survey import Survey, in_number_order
from lake_localizer.surveys.topics import ROLE_TYPES, candidates, choose_roles

# How much of each topic is read ahead. Pans come once a second, and may share their topic with the wheels.
OPENING_S = {"pan": 3.0, "heading": 3.0}
MAX_OPENING_S = 30.0
_STORAGES: dict[str, Callable[[Path], Storage]] = {".mcap": McapFile, ".db3": SqliteFile, ".bag": Ros1File}


def _suffix(path: Path) -> str:
    return Path(path.name.removesuffix(".zstd").removesuffix(".active")).suffix.lower()


def bag_files(path: Path) -> list[Path]:
    files = [file for file in (path.iterdir() if path.is_dir() else [path]) if file.is_file()]
    # Left out: macOS's "._" companions, the backups of `rosbag reindex`, and an archive beside its unpacked copy.
    files = [file for file in files if not file.name.startswith(".") and not file.name.endswith(".orig.bag")]
    files = [file for file in files if not (file.suffix == ".zstd" and file.with_suffix("") in files)]
    return in_number_order(file for file in files if _suffix(file) in _STORAGES)


class Bag(Survey):
    def __init__(self, path: Path, settings: Settings) -> None:
        super().__init__(path, settings)
        self._parts = self._open_parts(bag_files(path))
        for part in self._parts:
            for name, topic in part.topics.items():
                self.topics.setdefault(name, replace(topic, count=0)).count += topic.count
        is_ros1 = isinstance(self._parts[0], Ros1File) or any(topic.ros1 for topic in self.topics.values())
        self.format = "ROS 1 bag" if is_ros1 else "ROS 2 bag"
        if spans := [part.span for part in self._parts if part.span]:
            self.duration_s = (max(end for _, end in spans) - min(start for start, _ in spans)) / SECOND
        openings = self._openings()
        self.roles = choose_roles(self.topics, settings.topics, lambda role, name: _is_silent(role, openings[name]))
        self._openings_by_role = {role: openings[name] for role, name in self.roles.chosen.items()}
        if "image" in self.roles.chosen:
            self.frame_count = self.topics[self.roles.chosen["image"]].count
        self._note_damage()

    def _open_parts(self, files: list[Path]) -> list[Storage]:
        if len({_suffix(file) for file in files}) > 1:
            raise UserError(f"{self.path} holds bags of several formats: name one of them")
        parts = []
        for file in files:
            if file.stat().st_size:
                parts.append(_STORAGES[_suffix(file)](file))
            else:
                self.notices.append(f"{file.name} is empty: the recording stops at the end of the file before it")
        if not parts:
            raise UserError(f"{files[0]} is empty: nothing was recorded")
        return parts

    def _note_damage(self) -> None:
        self.notices += [part.damage for part in self._parts if part.damage and part.damage not in self.notices]

    def _require(self, *roles: str) -> None:
        for role in roles:
            if role in self.roles.problems:
                raise UserError(f"{self.path}: {self.roles.problems[role]}")

    def _read(self, assembler: Assembler) -> Iterator[Frame]:
        self._require("image", "camera_info", *(["pan"] if self.settings.camera.fixed_pan_deg is None else []))
        self._require(*({"gps": "fix", "compass": "heading"}[sensor] for sensor in self.settings.use))
        self._require("zoom", "tf_static")
        self._describe(assembler)
        roles_of = defaultdict(list)
        for role, topic in self.roles.chosen.items():
            roles_of[topic].append(role)
        for name, received, message in self._messages(roles_of):
            if message is None:
                assembler.skipped["unreadable message"] += 1
            elif roles_of[name] == ["image"]:
                yield from (assembler.frame_of(*picture) for picture in assembler.pictures(message, received))
            else:
                for role in roles_of[name]:
                    assembler.add(role, message, received)
        yield from (assembler.frame_of(*picture) for picture in assembler.last_pictures())
        self._note_damage()

    def _describe(self, assembler: Assembler) -> None:
        """A recorder may get the lens and the transforms after the first images, to which they apply all the same."""
        assembler.lenses.use_topic(self.roles.chosen["image"])
        for role in ("tf_static", "image", "camera_info", "zoom", "fix", "pan"):
            for message in reversed(self._openings_by_role.get(role, [])):  # so that the earliest holds
                assembler.describe(role, message)
        assembler.rig.pans |= self._openings_by_role.get("pan") == []
        assembler.skipped.clear()

    def _label(self, log: SensorLog) -> Reference:
        self._require("fix", "heading")
        return super()._label(log)

    def _openings(self) -> defaultdict[str, list[Any]]:
        """The first messages of every topic that may play a role, and all the fixed transforms."""
        seconds: dict[str, float] = {}
        for role in ROLE_TYPES:
            for name in candidates(role, self.topics, self.settings.topics):
                with suppress(TypesysError):
                    deserializer(self.topics[name])  # one that cannot be read matters only if it is chosen
                    if self.topics[name].count:
                        seconds[name] = np.inf if role == "tf_static" else OPENING_S.get(role, 0.0)
        openings: defaultdict[str, list[Any]] = defaultdict(list)
        wanted, counts, starts = set(seconds), dict.fromkeys(seconds, 0), dict[str, int]()
        for name, received, message in self._messages(wanted) if wanted else ():
            counts[name] += 1
            openings[name] += [message] if message is not None else []
            waited = (received - starts.setdefault(name, received)) / SECOND
            if waited >= seconds[name] or counts[name] >= self.topics[name].count:
                wanted.discard(name)
            if received - min(starts.values()) > MAX_OPENING_S * SECOND:
                wanted -= {other for other in wanted if seconds[other] < np.inf}
            if not wanted:
                break
        return openings

    def _messages(self, names: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        """Topic, time received and message, which is None if it cannot be read. `names` may shrink meanwhile."""
        for part in self._parts:
            readers = {name: self._deserializer(name, part) for name in names if name in part.topics}
            for name, received, data in part.messages(readers):
                if name not in names:
                    continue
                try:
                    if data[:4] == zstandard.FRAME_HEADER and not part.topics[name].ros1:
                        data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
                    message = readers[name](data)
                except (SerdeError, struct.error, ValueError, IndexError, AssertionError, zstandard.ZstdError):
                    message = None
                yield name, received, message

    def _deserializer(self, name: str, part: Storage) -> Callable[[bytes], Any]:
        try:
            return deserializer(part.topics[name])
        except TypesysError as error:
            cause = f"the definition of {part.topics[name].type} on {name} cannot be read ({one_line(error)[:80]})"
            raise UserError(f"{self.path}: {cause}; use the original bag, or name another topic") from error


def _is_silent(role: str, opening: list[Any]) -> bool:
    """Joint states without a pan, or an IMU without a changing yaw. A compass may need time to settle, so is spared."""
    if role == "pan":
        return bool(opening) and not any(map(read_pan_tilts, opening))
    angles = []
    for imu in (imus := [message for message in opening if hasattr(message, "orientation")]):
        with suppress(Unusable):
            angles.append(read_heading(imu).angle)
    return bool(imus) and (not angles or np.ptp(angles) <= UNCHANGED)

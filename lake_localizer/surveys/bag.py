"""ROS 1 and ROS 2 bags, in one file or in many."""

import struct
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import zstandard
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore

from lake_localizer.core.errors import UserError, one_line
from lake_localizer.core.frame import Frame
from lake_localizer.core.pose import SECOND
from lake_localizer.core.settings import Settings
from lake_localizer.surveys.assembler import Assembler
from lake_localizer.surveys.mcap_file import McapFile
from lake_localizer.surveys.reference import Reference
from lake_localizer.surveys.sensor_log import SensorLog
from lake_localizer.surveys.storage import Ros1File, SqliteFile, Storage
from lake_localizer.surveys.survey import Survey, in_number_order
from lake_localizer.surveys.topics import Topic, choose_roles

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
        self.format = "ROS 1 bag" if isinstance(self._parts[0], Ros1File) else "ROS 2 bag"
        for part in self._parts:
            for name, topic in part.topics.items():
                self.topics.setdefault(name, Topic(topic.type, 0, topic.definition)).count += topic.count
        if spans := [part.span for part in self._parts if part.span]:
            self.duration_s = (max(end for _, end in spans) - min(start for start, _ in spans)) / SECOND
        self.roles = choose_roles(self.topics, settings.topics)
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
        role_of = {topic: role for role, topic in self.roles.chosen.items()}
        for part in self._parts:
            readers = {name: self._deserializer(name, part) for name in role_of if name in part.topics}
            for name, received, data in part.messages(readers):
                try:
                    if data[:4] == zstandard.FRAME_HEADER and not isinstance(part, Ros1File):
                        data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
                    message = readers[name](data)
                except (SerdeError, struct.error, ValueError, IndexError, AssertionError, zstandard.ZstdError):
                    assembler.skipped["unreadable message"] += 1
                    continue
                if role_of[name] == "image":
                    yield assembler.frame(message, received)
                else:
                    assembler.add(role_of[name], message, received)
        self._note_damage()

    def _label(self, log: SensorLog) -> Reference:
        self._require("fix", "heading")
        return super()._label(log)

    def _deserializer(self, name: str, part: Storage) -> Callable[[bytes], Any]:
        topic, ros1 = part.topics[name], isinstance(part, Ros1File)
        kind = f"{topic.type.partition('/')[0]}/msg/{topic.kind}"
        store = get_typestore(Stores.EMPTY if ros1 else Stores.ROS2_JAZZY)
        if kind not in store.types:
            try:
                types = get_types_from_msg(topic.definition, kind)
                if not types[kind][1]:
                    raise TypesysError("none was recorded")
                store.register({key: fields for key, fields in types.items() if key not in store.types})
            except TypesysError as error:
                cause = f"the definition of {topic.type} on {name} cannot be read ({one_line(error)[:80]})"
                raise UserError(f"{self.path}: {cause}; use the original bag, or name another topic") from error
        return partial(store.deserialize_ros1 if ros1 else store.deserialize_cdr, typename=kind)

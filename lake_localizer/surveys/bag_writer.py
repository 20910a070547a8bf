"""Write sensor messages as a ROS 2 bag, under the Kingfisher's topics."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from lake_localizer.surveys.topics import KINGFISHER_TOPICS

STORE = get_typestore(Stores.ROS2_JAZZY)


def new_message(kind: str, **fields: Any) -> Any:
    return STORE.types[kind.replace("/", "/msg/")](**fields)


def write_bag(folder: Path, messages: Iterable[tuple[str, Any, int]], storage: str = "MCAP") -> None:
    """Each message comes with its role or topic and the time when it was received. The folder is new or empty."""
    inner, connections = folder / "survey", {}
    with Writer(inner, version=8, storage_plugin=StoragePlugin[storage]) as writer:
        for role, message, received in messages:
            kind = message.__msgtype__
            if role not in connections:
                topic = f"/{KINGFISHER_TOPICS[role]}" if role in KINGFISHER_TOPICS else role
                connections[role] = writer.add_connection(topic, kind, typestore=STORE)
            writer.write(connections[role], received, STORE.serialize_cdr(message, kind))
    for file in list(inner.iterdir()):  # the writer insists on making its folder, and names its files after it
        file.rename(folder / file.name)
    inner.rmdir()

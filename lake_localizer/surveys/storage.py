"""The files of a bag, each read on its own. `metadata.yaml` is often missing or wrong, so nothing relies on it."""

import shutil
import sqlite3
import struct
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

import zstandard
from rosbags import rosbag1

from lake_localizer.core.errors import UserError, one_line
from lake_localizer.surveys.topics import Topic

Message = tuple[str, int, bytes]  # topic, time received, serialized data


class Storage(Protocol):
    topics: dict[str, Topic]
    span: tuple[int, int] | None  # first and last time received
    damage: str | None

    def messages(self, topics: Collection[str]) -> Iterator[Message]: ...


@contextmanager
def readable(path: Path) -> Iterator[Path]:
    """The file itself, or a temporary copy if it is compressed, or has a journal that SQLite would write into it."""
    journal = path.with_name(path.name + "-wal")
    if path.suffix != ".zstd" and not (journal.exists() and journal.stat().st_size):
        yield path
        return
    with TemporaryDirectory(prefix="lake_localizer-") as folder:
        copy = Path(folder, "copy")
        if path.suffix == ".zstd":
            try:
                with zstandard.open(path) as source, copy.open("wb") as target:
                    shutil.copyfileobj(source, target)
            except zstandard.ZstdError as error:
                raise UserError(f"{path} is damaged ({error}): copy it from the boat again") from error
        else:
            shutil.copyfile(path, copy)
            shutil.copyfile(journal, f"{copy}-wal")
            with closing(sqlite3.connect(copy)) as database:
                database.execute("PRAGMA wal_checkpoint")
        yield copy


class SqliteFile:
    damage: str | None = None

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._database() as database:
            definitions = {}
            if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'message_definitions'").fetchone():
                query = "SELECT topic_type, encoded_message_definition FROM message_definitions"
                definitions = dict(database.execute(query))
            query = "SELECT topic_id, count(*), min(timestamp), max(timestamp) FROM messages GROUP BY topic_id"
            rows = database.execute(query).fetchall()
            counts = {row[0]: row[1] for row in rows}
            self.span = (min(row[2] for row in rows), max(row[3] for row in rows)) if rows else None
            self.topics: dict[str, Topic] = {}
            for key, name, kind in database.execute("SELECT id, name, type FROM topics"):
                self.topics.setdefault(name, Topic(kind, 0, definitions.get(kind, ""))).count += counts.get(key, 0)

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        with self._database() as database:
            names = {key: name for key, name in database.execute("SELECT id, name FROM topics") if name in topics}
            wanted = ",".join("?" * len(names))
            query = f"SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({wanted}) ORDER BY timestamp"
            for key, received, data in database.execute(query, list(names)):
                yield names[key], received, data

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            with readable(self._path) as path:
                address = f"{path.resolve().as_uri()}?mode=ro&immutable=1"
                with closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as database:
                    yield database
        except sqlite3.DatabaseError as error:
            cure = "repair it with: sqlite3 FILE .recover | sqlite3 NEW.db3"
            raise UserError(f"{self._path} is cut or damaged ({error}); {cure}") from error


class Ros1File:
    damage: str | None = None

    def __init__(self, path: Path) -> None:
        self._path = path
        self.topics: dict[str, Topic] = {}
        with self._reader() as reader:
            for link in reader.connections:
                topic = Topic(link.msgtype, 0, link.msgdef.data, ros1=True)
                self.topics.setdefault(link.topic, topic).count += link.msgcount
            self.span = (reader.start_time, reader.end_time) if reader.message_count else None

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        with self._reader() as reader:
            if links := [link for link in reader.connections if link.topic in topics]:
                for link, received, data in reader.messages(links):
                    yield link.topic, received, data

    @contextmanager
    def _reader(self) -> Iterator[rosbag1.Reader]:
        try:
            with rosbag1.Reader(self._path) as reader:
                yield reader
        except (rosbag1.ReaderError, struct.error, ValueError, KeyError, RuntimeError, AssertionError) as error:
            cure = "repair it with: rosbag reindex FILE"
            raise UserError(f"{self._path} is unindexed or damaged ({one_line(error)}); {cure}") from error

"""An MCAP file, read in file order, so that one cut by a power failure still gives every complete message."""

import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path
from typing import IO

import lz4.frame
import zstandard
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import InvalidMagic, McapError
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader

from lake_localizer.core.errors import UserError
from lake_localizer.core.pose import SECOND
from lake_localizer.surveys.storage import Message, readable
from lake_localizer.surveys.topics import Topic

_DAMAGE = (McapError, struct.error, ValueError, OverflowError, MemoryError)


class McapFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.topics: dict[str, Topic] = {}
        self.span: tuple[int, int] | None = None
        self.damage: str | None = None
        self._cut = False
        with readable(path) as plain, plain.open("rb") as stream:
            if not self._read_summary(stream):
                stream.seek(0)
                self._count(stream)

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        names = {}
        with readable(self._path) as plain, plain.open("rb") as stream:
            for record in self._records(stream):
                if isinstance(record, records.Channel) and record.topic in topics:
                    names[record.id] = record.topic
                elif isinstance(record, records.Message) and record.channel_id in names:
                    yield names[record.channel_id], record.log_time, record.data

    def _read_summary(self, stream: IO[bytes]) -> bool:
        try:
            summary = SeekingReader(stream).get_summary()
        except (*_DAMAGE, OSError):
            return False
        if not summary or not (totals := summary.statistics) or not summary.channels:
            return False
        for key, channel in summary.channels.items():
            topic = self._topic(channel, summary.schemas.get(channel.schema_id))
            topic.count += totals.channel_message_counts.get(key, 0)
        self.span = (totals.message_start_time, totals.message_end_time) if totals.message_count else None
        return True

    def _count(self, stream: IO[bytes]) -> None:
        schemas, channels = {}, {}
        for record in self._records(stream):
            if isinstance(record, records.Schema):
                schemas[record.id] = record
            elif isinstance(record, records.Channel):
                channels[record.id] = self._topic(record, schemas.get(record.schema_id))
            elif isinstance(record, records.Message) and record.channel_id in channels:
                channels[record.channel_id].count += 1
                first, last = self.span or (record.log_time, record.log_time)
                self.span = min(first, record.log_time), max(last, record.log_time)
        if self._cut:
            where = "before its first message"
            if self.span:
                end = datetime.fromtimestamp(self.span[1] / SECOND, UTC)
                where = f"at {end:%Y-%m-%d %H:%M:%S} UTC, {(self.span[1] - self.span[0]) / SECOND:.1f} s into it"
            self.damage = f"{self._path.name} was cut short: the recording stops {where}"

    def _topic(self, channel: records.Channel, schema: records.Schema | None) -> Topic:
        kind, definition = (schema.name, schema.data.decode(errors="replace")) if schema else ("", "")
        return self.topics.setdefault(channel.topic, Topic(kind, 0, definition, channel.message_encoding == "ros1"))

    def _records(self, stream: IO[bytes]) -> Iterator[records.McapRecord]:
        whole_until = 0
        try:
            for record in StreamReader(stream, emit_chunks=True).records:
                whole_until = stream.tell()
                yield from self._unpacked(record) if isinstance(record, records.Chunk) else [record]
        except _DAMAGE as error:
            if isinstance(error, InvalidMagic) and not whole_until:
                raise UserError(f"{self._path} is not an MCAP file: copy it from the boat again") from error
            self._cut = True
            stream.seek(whole_until)
            with suppress(*_DAMAGE):
                rest = ReadDataStream(stream)
                if rest.read1() == Opcode.CHUNK and rest.read8():
                    yield from self._unpacked(records.Chunk.read(rest))

    def _unpacked(self, chunk: records.Chunk) -> Iterator[records.McapRecord]:
        """The complete records of a chunk, which may itself be cut."""
        data = chunk.data
        try:
            if chunk.compression == "zstd":
                data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
            elif chunk.compression == "lz4":
                data = lz4.frame.LZ4FrameDecompressor().decompress(data)
        except (zstandard.ZstdError, RuntimeError):
            lost = (chunk.message_end_time - chunk.message_start_time) / SECOND
            self.damage = f"{self._path.name} has a damaged chunk: {lost:.1f} s of messages are left out"
            return
        with suppress(*_DAMAGE):  # the reader knows no end but the end of the data
            yield from StreamReader(BytesIO(data), skip_magic=True).records

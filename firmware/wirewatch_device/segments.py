"""The files of the queue. Each holds fixed-size records, and is named after its first sequence number."""

import os
import struct

from wirewatch_core import layout
from wirewatch_core.batch import pack_versions, unpack_versions
from wirewatch_core.reading import BOARD_FIELDS, CHANNELS, fields
from wirewatch_core.units import MISSING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterator, Sequence  # noqa: UP035

    Versions = dict[int, int]

_SEGMENT_BYTES = 16_368  # four 4 kB blocks, less littlefs's pointers between them
_LONGEST_HEADER_BYTES = 1 + 4 * len(CHANNELS)
_SUFFIX = ".2"
# In a field that is too narrow for MISSING, the lowest value stands for it.
_NARROW_MISSING = [
    (index, -1 << 8 * struct.calcsize(code) - 1)
    for index, (_, _, code) in enumerate(BOARD_FIELDS)
    if code in "bh"
]
_VERSION_1_RECORD = "<IiiiiiBI"  # a reading of channel 1, then its parameter version
_VERSION_1_BYTES = struct.calcsize(_VERSION_1_RECORD)


def list_segments() -> "list[Segment]":
    """Oldest first."""
    segments: list[Segment] = []
    for name in os.listdir(layout.QUEUE):
        if name.isdigit():
            segments.append(_Version1Segment(int(name)))
        elif name.endswith(_SUFFIX):
            segments.append(Segment(int(name[: -len(_SUFFIX)])))
    for segment in segments[:]:
        if not segment.size():  # power failed just after it was created
            os.remove(segment.path)
            segments.remove(segment)
    return sorted(segments, key=lambda segment: segment.first)


def capacity(stack_count: int) -> int:
    return (_SEGMENT_BYTES - 1 - 4 * stack_count) // struct.calcsize(_record(stack_count))


def _record(stack_count: int) -> str:
    return "<" + "".join([code for _, _, code in fields(stack_count)])


class Segment:
    """Its readings share their channels and parameter versions, which stand once at its start."""

    def __init__(self, first: int) -> None:
        self.first = first
        self._versions: Versions | None = None  # known only of the segment that is being written

    @property
    def path(self) -> str:
        return f"{layout.QUEUE}/{self.first}{_SUFFIX}"

    def size(self) -> int:
        return os.stat(self.path)[6]

    def end(self) -> int:
        """The sequence number after its last reading."""
        with open(self.path, "rb") as file:
            self._versions, header_bytes = unpack_versions(file.read(_LONGEST_HEADER_BYTES))
        return self.first + (self.size() - header_bytes) // struct.calcsize(_record(len(self._versions)))

    def room(self, versions: "Versions", end: int) -> int:
        """For how many more readings with these versions, if it now ends at this sequence number."""
        if end > self.first and versions != self._versions:
            return 0
        return self.first + capacity(len(versions)) - end

    def append(self, pending: "list[tuple[Versions, Sequence[int]]]", end: int) -> int:
        """Write as many of the first readings as belong here, and return their number."""
        versions = pending[0][0]
        record = _record(len(versions))
        records = []
        for its_versions, reading in pending[: self.room(versions, end)]:
            if its_versions != versions:
                break
            values = list(reading)
            for index, lowest in _NARROW_MISSING:
                values[index] = max(values[index], lowest)
            records.append(struct.pack(record, *values))
        with open(self.path, "ab") as file:
            file.write((b"" if end > self.first else pack_versions(versions)) + b"".join(records))
        self._versions = versions
        return len(records)

    def read(self, first: int, end: int) -> "Iterator[tuple[Versions, list[int]]]":
        with open(self.path, "rb") as file:
            versions, header_bytes = unpack_versions(file.read(_LONGEST_HEADER_BYTES))
            record = _record(len(versions))
            record_bytes = struct.calcsize(record)
            file.seek(header_bytes + (first - self.first) * record_bytes)
            records = file.read((end - first) * record_bytes)
        for at in range(0, len(records), record_bytes):
            reading = list(struct.unpack_from(record, records, at))
            for index, lowest in _NARROW_MISSING:
                if reading[index] == lowest:
                    reading[index] = MISSING
            yield versions, reading


class _Version1Segment(Segment):
    """Written by release 0.1.0. It is read, but never added to."""

    @property
    def path(self) -> str:
        return f"{layout.QUEUE}/{self.first}"

    def end(self) -> int:
        return self.first + self.size() // _VERSION_1_BYTES

    def read(self, first: int, end: int) -> "Iterator[tuple[Versions, list[int]]]":
        with open(self.path, "rb") as file:
            file.seek((first - self.first) * _VERSION_1_BYTES)
            records = file.read((end - first) * _VERSION_1_BYTES)
        for at in range(0, len(records), _VERSION_1_BYTES):
            values = list(struct.unpack_from(_VERSION_1_RECORD, records, at))
            yield {1: values.pop()}, values

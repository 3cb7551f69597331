"""Noticing a HEIC file that is cut short, whose missing tiles libheif would decode as green."""

import io
from collections.abc import Iterator


def is_cut_short(data: bytes) -> bool:
    """Whether the file's table of item locations (ISO 14496-12, `iloc`) points past its end."""
    # The `meta` box opens with four bytes of version and flags.
    tables = (table for meta in _boxes(memoryview(data), b"meta") for table in _boxes(meta[4:], b"iloc"))
    return any(end > len(data) for table in tables for end in _ends_of_items(table))


def _boxes(data: memoryview, kind: bytes) -> Iterator[memoryview]:
    """The contents of each box of this kind."""
    while len(data) >= 8:
        size, header = int.from_bytes(data[:4]) or len(data), 8
        if size == 1:
            size, header = int.from_bytes(data[8:16]), 16
        if data[4:8] == kind:
            yield data[header:size]
        data = data[max(size, header) :]


def _ends_of_items(table: memoryview) -> Iterator[int]:
    stream = io.BytesIO(table)

    def number(size: int) -> int:
        if len(digits := stream.read(size)) < size:
            raise EOFError("its table of contents is incomplete")
        return int.from_bytes(digits)

    version = number(4) >> 24
    offset_size, length_size = divmod(number(1), 16)
    base_size, index_size = divmod(number(1), 16)
    id_size = 4 if version == 2 else 2
    for _ in range(number(id_size)):
        number(id_size)
        is_in_file = not (version and number(2) & 15)
        number(2)
        base = number(base_size)
        for _ in range(number(2)):
            number(index_size if version else 0)
            end = base + number(offset_size) + number(length_size)
            if is_in_file:
                yield end

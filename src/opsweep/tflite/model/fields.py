"""Reads the fields of a flatbuffer table by their position, which TFLite's schema never changes.

The generated readers won't do: LiteRT's comes only with its wheel, and the `tflite` package lacks the newer types.
"""

import struct
from typing import Any


class Fields:
    """A table. An offset that leads nowhere raises struct.error."""

    def __init__(self, data: Any, pointer: int = 0) -> None:
        """`pointer` is where the table's offset lies. The root's opens the file."""
        self._data = data
        self._position = self._follow(pointer)
        vtable = self._position - struct.unpack_from("<i", data, self._position)[0]
        if vtable < 0:
            raise struct.error("a table's layout lies before the file")
        (size,) = struct.unpack_from("<H", data, vtable)
        self._offsets = struct.unpack_from(f"<{size // 2}H", data, vtable)[2:]

    def _follow(self, pointer: int) -> int:
        return pointer + struct.unpack_from("<I", self._data, pointer)[0]

    def _place(self, field: int) -> int:
        """Where the field lies, or 0 if it is left out."""
        offset = self._offsets[field] if field < len(self._offsets) else 0
        return self._position + offset if offset else 0

    def number(self, field: int, layout: str = "<i", default: int = 0) -> int:
        return struct.unpack_from(layout, self._data, place)[0] if (place := self._place(field)) else default

    def span(self, field: int) -> tuple[int, int]:
        """Where a vector's first element lies, and how many it has."""
        if not (place := self._place(field)):
            return 0, 0
        vector = self._follow(place)
        return vector + 4, struct.unpack_from("<I", self._data, vector)[0]

    def numbers(self, field: int, layout: str = "") -> tuple[Any, ...]:
        """A vector of int32, or the start of any vector in a `struct` layout."""
        start, length = self.span(field)
        return struct.unpack_from(layout or f"<{length}i", self._data, start) if length else ()

    def text(self, field: int) -> str:
        start, length = self.span(field)
        return struct.unpack_from(f"{length}s", self._data, start)[0].decode(errors="replace")

    def child(self, field: int) -> "Fields | None":
        return Fields(self._data, place) if (place := self._place(field)) else None

    def tables(self, field: int) -> list["Fields"]:
        start, length = self.span(field)
        return [Fields(self._data, start + 4 * index) for index in range(length)]

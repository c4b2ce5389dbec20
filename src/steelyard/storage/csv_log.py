"""An append-only CSV file of numbers, which a resumed run truncates to its checkpoint."""

import io
import zlib
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from steelyard.errors import SteelyardError
from steelyard.storage.atomic import write_atomically
from steelyard.storage.errors import translate_read_errors, translate_write_errors
from steelyard.storage.filesystem import remove_file, sync_descriptor
from steelyard.storage.serialization import check_file_size, get_read_limit

FLOAT32_FORMAT = "%.9g"
"""Nine significant digits round-trip a float32."""


class LogPosition(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A prefix of a log file: its size in bytes and its CRC-32."""

    size: int = 0
    checksum: int = 0


class CsvLog[Rows](ABC):
    """Subclasses convert `Rows` to and from bytes. A writer calls `truncate` before `append`.

    `header` is the required start of the file. If it is empty, the file exists only once it has
    rows, and `_encode` writes the column names before the first of them.
    """

    def __init__(self, path: Path, header: bytes = b"") -> None:
        self.path = path
        self.position = LogPosition()
        """The end of the last successful write."""
        self._header = header
        self._pending: list[bytes] = []

    @abstractmethod
    def _encode(self, rows: Rows) -> bytes: ...

    @abstractmethod
    def _decode(self, content: bytes) -> Rows: ...

    def read(self, position: LogPosition) -> Rows:
        """Return all complete rows. Those before `position` are verified against its checksum."""
        content = self._read_verified(position)
        with translate_read_errors(self.path):
            return self._decode(content)

    def truncate(self, position: LogPosition) -> Rows:
        """Delete the rows after `position`, and return those that remain."""
        content = self._read_verified(position)[: max(position.size, len(self._header))]
        with translate_read_errors(self.path):
            rows = self._decode(content)
        self._replace_content(content)
        return rows

    def append(self, rows: Rows) -> None:
        """After a failed write, such as on a full disk, rows are buffered until `flush`."""
        self._pending.append(self._encode(rows))
        if len(self._pending) == 1:
            with suppress(SteelyardError, OSError):
                self._write_pending()

    def flush(self) -> None:
        """Make every row durable, so that a checkpoint may refer to `position`."""
        if self._pending:
            # The failed write may have left some of its rows.
            size = max(self.position.size, len(self._header))
            self._replace_content(self._read_verified(self.position)[:size])
            self._write_pending()
        if self.position.size:
            with translate_write_errors(self.path), self.path.open("ab") as file:
                sync_descriptor(file.fileno())

    def _write_pending(self) -> None:
        content = b"".join(self._pending)
        with translate_write_errors(self.path), self.path.open("ab") as file:
            file.write(content)
        self.position = LogPosition(
            self.position.size + len(content), zlib.crc32(content, self.position.checksum)
        )
        self._pending.clear()

    def _replace_content(self, content: bytes) -> None:
        if content:
            write_atomically(self.path, content)
        else:
            with translate_write_errors(self.path):
                remove_file(self.path)
        self.position = LogPosition(len(content), zlib.crc32(content))

    def _read_verified(self, position: LogPosition) -> bytes:
        # A missing file is an empty log, so deleting a damaged one lets the run continue.
        if not self.path.exists():
            return self._header
        with translate_read_errors(self.path):
            check_file_size(self.path, get_read_limit() // 4)
            content = self.path.read_bytes()
            if content == self._header:
                return content
            is_intact = zlib.crc32(memoryview(content)[: position.size]) == position.checksum
            if not is_intact or not content.startswith(self._header):
                raise ValueError("its rows have changed; deleting it loses only the log")
            return content[: content.rfind(b"\n") + 1]


def encode_table(table: np.ndarray, column_formats: list[str]) -> bytes:
    """Format all rows with one `%` operation, which is much faster than `np.savetxt`."""
    row_format = ",".join(column_formats) + "\n"
    return (row_format * len(table) % tuple(table.ravel().tolist())).encode()


def decode_table(content: bytes, column_count: int) -> np.ndarray:
    """Parse rows without a header into a float64 array of shape (rows, `column_count`)."""
    if not (content := content.strip()):
        return np.empty((0, column_count))
    table = np.loadtxt(io.BytesIO(content), delimiter=",", ndmin=2, comments=None)
    if table.shape[1] != column_count:
        raise ValueError(f"its rows have {table.shape[1]} columns, expected {column_count}")
    return table

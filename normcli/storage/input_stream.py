"""A peekable byte stream over one input, with decompression and transcoding."""

import codecs
import os
import select
from collections.abc import Buffer, Iterator
from typing import Any

from normcli.errors import DataError, UsageError
from normcli.storage.compression import Codec, decompress_bz2, explain_unsupported_zstd


class InputStream:
    """Fills each buffer until EOF, so that batch boundaries never depend on short pipe reads."""

    def __init__(self, raw: Any, label: str, content_type: str | None = None) -> None:
        """Wrap `raw`, which needs `readinto`. Read errors say that it is not `content_type`."""
        self._raw, self.label, self._content_type = raw, label, content_type
        self._lookahead, self._lookahead_offset = b"", 0  # peeked bytes, and how many are consumed
        self._is_eof = False

    def peek(self, size: int) -> bytes:
        if len(self._lookahead) - self._lookahead_offset < size and not self._is_eof:
            self._lookahead, self._lookahead_offset = self.read(size), 0
        return self._lookahead[self._lookahead_offset : self._lookahead_offset + size]

    def skip(self, size: int) -> None:
        size = len(self.peek(size))
        self._lookahead_offset += size

    def read(self, size: int) -> bytes:
        buffer = bytearray(size)
        return bytes(memoryview(buffer)[: self.readinto(buffer)])

    def iter_chunks(self) -> Iterator[bytes]:
        return iter(lambda: self.read(1 << 16), b"")

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        available = memoryview(self._lookahead)[
            self._lookahead_offset : self._lookahead_offset + len(view)
        ]
        view[: (filled_bytes := len(available))] = available
        self._lookahead_offset += filled_bytes
        if self._lookahead_offset == len(self._lookahead):
            self._lookahead, self._lookahead_offset = b"", 0
        while filled_bytes < len(view) and not self._is_eof:
            byte_count = self._read_raw(view[filled_bytes:])
            self._is_eof = byte_count == 0
            filled_bytes += byte_count
        return filled_bytes

    def _read_raw(self, view: memoryview) -> int:
        try:
            while (byte_count := self._raw.readinto(view)) is None:  # an empty non-blocking pipe
                select.select([self._raw], [], [])
            return byte_count
        except DataError:
            raise
        except Exception as error:  # each codec raises different exception types
            if self._content_type == ".zst data" and (reason := explain_unsupported_zstd(error)):
                raise DataError(f"{self.label} {reason}.") from error
            if self._content_type:
                reason = f"is truncated, corrupt or not {self._content_type}"
                raise DataError(f"{self.label} {reason} ({error}).") from error
            cause = os.strerror(error.errno) if getattr(error, "errno", None) else error  # type: ignore[attr-defined]
            raise DataError(f"cannot read {self.label}: {cause}.") from error

    def open_decompressed(self, codec: Codec) -> InputStream:
        is_bz2 = codec.suffix == ".bz2"
        raw = (
            _ChunkReader(decompress_bz2(self.iter_chunks()))
            if is_bz2
            else codec.library.open(self, "rb")
        )
        return InputStream(raw, self.label, f"{codec.suffix} data")

    def transcode_to_utf8(self, encoding: str) -> tuple[InputStream, str]:
        """Return a stream transcoded from `encoding` to UTF-8, and the name of a codec.

        Encoding with that codec restores the original bytes, including the byte-order mark.
        """
        try:
            name = codecs.lookup(encoding).name.removesuffix("-sig")
            "".encode(name)
        except LookupError:
            raise UsageError(f"--encoding {encoding!r} is not a known text encoding.") from None
        if name in ("utf-16", "utf-32"):
            is_big_endian = self.peek(4).startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
            name += "-be" if is_big_endian else "-le"
        decoded_chunks = codecs.iterdecode(self.iter_chunks(), name)
        return InputStream(
            _ChunkReader(text.encode() for text in decoded_chunks), self.label, f"{encoding} text"
        ), name


class _ChunkReader:
    """Adapts an iterator of byte strings to `readinto`."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._remainder = filter(None, chunks), b""

    def readinto(self, view: memoryview) -> int:
        available = self._remainder or next(self._chunks, b"")
        byte_count = min(len(view), len(available))
        view[:byte_count], self._remainder = available[:byte_count], available[byte_count:]
        return byte_count

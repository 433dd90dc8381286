"""Compression and decompression with gzip, bzip2 and Zstandard."""

import bz2
import importlib
import re
from collections.abc import Buffer, Iterator
from types import ModuleType
from typing import NamedTuple


class Codec(NamedTuple):
    suffix: str
    magic: re.Pattern[bytes]
    module_name: str

    @property
    def library(self) -> ModuleType:
        return importlib.import_module(self.module_name)

    def compress(self, data: Buffer) -> bytes:
        """Return one complete frame. Frames concatenate, so threads can compress in parallel."""
        if self.suffix == ".gz":
            return self.library.compress(data, mtime=0)  # for reproducible output
        if self.suffix == ".zst":
            checksum = self.library.CompressionParameter.checksum_flag
            return self.library.compress(data, options={checksum: True})
        return self.library.compress(data)


CODECS = (
    Codec(".gz", re.compile(rb"\x1f\x8b"), "isal.igzip"),
    Codec(".bz2", re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P)"), "bz2"),
    Codec(".zst", re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"), "compression.zstd"),
)


def decompress_bz2(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the decompressed data of concatenated bzip2 frames.

    `bz2.open` would silently ignore a corrupt frame after the first, as trailing garbage.
    """
    data = next(chunks, b"")
    while data:
        decompressor = bz2.BZ2Decompressor()
        while not decompressor.eof:
            if decompressor.needs_input and not (data := data or next(chunks, b"")):
                raise EOFError("it ends inside a frame")
            yield decompressor.decompress(data, 1 << 20)
            data = b""
        data = decompressor.unused_data or next(chunks, b"")


def explain_unsupported_zstd(error: Exception) -> str | None:
    """Return the cause and remedy if libzstd rejected a valid frame, or None if it is corrupt."""
    if "too much memory" in str(error):  # the window, up to 2 GiB, would have to stay in memory
        return (
            "has a Zstandard window over 128 MiB, which is unsupported. Pipe it through "
            "`zstd -dc --long=31`"
        )
    if "Dictionary mismatch" in str(error):
        return (
            "needs a Zstandard dictionary, which is unsupported. Pipe it through "
            "`zstd -dc -D DICTIONARY`"
        )
    return None


def detect_codec(prefix: bytes) -> Codec | None:
    return next((codec for codec in CODECS if codec.magic.match(prefix)), None)


def get_codec_by_extension(name: str) -> Codec | None:
    return next((codec for codec in CODECS if name.lower().endswith(codec.suffix)), None)

"""Page compression and decompression."""

from collections.abc import Callable

import cramjam
import pyarrow as pa

# Indexed by `CompressionCodec` id, with pyarrow.parquet's names: its LZ4 is LZ4_RAW, and its
# UNKNOWN is Hadoop's LZ4.
CODECS = ["UNCOMPRESSED", "SNAPPY", "GZIP", "LZO", "BROTLI", "UNKNOWN", "ZSTD", "LZ4"]


def _copy_into(body: memoryview, output: memoryview) -> int:
    size = min(len(body), len(output))
    output[:size] = body[:size]
    return size


# pyarrow is about half as fast on Snappy-compressed floats, and does not report truncated pages.
_DECOMPRESSORS: dict[str, Callable[[memoryview, memoryview], int]] = {
    "UNCOMPRESSED": _copy_into,
    "SNAPPY": cramjam.snappy.decompress_raw_into,
    "GZIP": cramjam.gzip.decompress_into,
    "BROTLI": cramjam.brotli.decompress_into,
    "ZSTD": cramjam.zstd.decompress_into,
    "LZ4": lambda body, output: cramjam.lz4.decompress_block_into(body, output, len(output)),
}
SUPPORTED_CODECS = set(_DECOMPRESSORS)


def decompress_into(body: memoryview, codec: str, output: memoryview) -> None:
    """Fill `output` with the decompressed `body`. Raise `ValueError` if that is too short."""
    if output and _DECOMPRESSORS[codec](body, output) < len(output):
        raise ValueError("a page is truncated")


def compress_page(content: bytes, codec: str) -> bytes | pa.Buffer:
    if codec == "UNCOMPRESSED":
        return content
    return pa.compress(content, "LZ4_RAW" if codec == "LZ4" else codec)

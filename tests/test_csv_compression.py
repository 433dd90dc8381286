"""gzip, bzip2 and Zstandard input and output. Corrupt input is an error, never a shorter table."""

import bz2
import gzip
import random
from compression import zstd

import pytest
from csv_helpers import fit_columns

from normcli.errors import DataError

LIBRARIES = {".gz": gzip, ".bz2": bz2, ".zst": zstd}
TABLE = b"k,x\n" + b"".join(b"a,%d\n" % (n * 7919 % 10007) for n in range(2000))

pytestmark = pytest.mark.parametrize("suffix", LIBRARIES)


def compress_bytes(suffix, data):
    if suffix == ".zst":  # with the checksum that the zstd command adds
        return zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: True})
    return LIBRARIES[suffix].compress(data)


def test_codec_is_detected_by_content_for_input_and_by_extension_for_output(cli, suffix):
    table = b"k,x\n" + b"a,1\nb,3\n" * 150_000  # more than one batch
    cli("fit-apply", "-o", f"out.csv{suffix}", stdin=compress_bytes(suffix, table))
    written = LIBRARIES[suffix].decompress((cli.directory / f"out.csv{suffix}").read_bytes())
    assert written == b"k,x\n" + b"a,-1.0\nb,1.0\n" * 150_000


def test_reads_every_frame(cli, suffix):
    path = cli.write("t", compress_bytes(suffix, TABLE[:999]) + compress_bytes(suffix, TABLE[999:]))
    assert fit_columns(path)["x"]["count"] == 2000


def test_a_truncated_input_is_an_error(cli, suffix):
    first_frame = compress_bytes(suffix, TABLE)
    two_frames = first_frame + compress_bytes(suffix, TABLE[4:])
    lengths = [
        12,
        len(first_frame) // 2,
        *range(len(first_frame) - 9, len(first_frame) + 12),
        len(two_frames) - 1,
    ]
    for length in set(lengths) - {len(first_frame)}:
        with pytest.raises(DataError, match=f"is truncated, corrupt or not {suffix} data"):
            fit_columns(cli.write("t", two_frames[:length]))


def test_corruption_never_changes_the_result(cli, suffix):
    first_frame, rng = compress_bytes(suffix, TABLE), random.Random(0)
    two_frames = first_frame + compress_bytes(suffix, TABLE[4:])
    expected = fit_columns(cli.write("t", two_frames))
    for offset in [
        *rng.sample(range(12, len(two_frames)), 30),
        *range(len(first_frame), len(first_frame) + 12),
    ]:
        corrupted = bytearray(two_frames)
        corrupted[offset] ^= 0x10
        try:
            assert fit_columns(cli.write("t", corrupted)) == expected, offset
        except DataError as error:
            assert f"is truncated, corrupt or not {suffix} data" in str(error)

"""Object storage, against a moto server on loopback."""

import gzip
import io
import subprocess
import sys
from urllib.parse import quote

import object_store
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import COMMAND
from test_datasets import FRAGMENTS

from normcli.storage.urls import Url, format_location

TABLE = "x\n1\n3\n"


def decode_objects(contents):
    return {name: content.decode() for name, content in contents.items()}


@pytest.fixture(scope="module")
def s3():
    with object_store.serve_s3() as server:
        yield server


@pytest.fixture
def bucket(s3):
    return s3.create_bucket()


def test_table_and_params_round_trip(cli, bucket):
    source = bucket.put_object("in/a b@c.csv.gz", gzip.compress(TABLE.encode()))
    params, normalized = f"{bucket.url}/p.json", f"{bucket.url}/out.csv.gz"
    cli("fit-apply", source, "--save", params, "-o", normalized)
    assert gzip.decompress(bucket.read_objects()["out.csv.gz"]) == b"x\n-1.0\n1.0\n"
    assert cli("invert", params, normalized).text == TABLE


def test_objects_larger_than_one_request_match_local_files(cli, bucket):
    numbers = [n * 1.37 for n in range(120_000)]
    pq.write_table(pa.table({"x": numbers, "y": numbers[::-1]}), parquet := io.BytesIO())
    csv = "x,y\n" + "".join(f"{n},1.5\n" for n in numbers)
    for name, content in (("a.parquet", parquet.getvalue()), ("b.csv", csv)):
        bucket.put_object(f"data/{name}", content)
        cli.write(f"data/{name}", content)
    assert cli("fit", f"{bucket.url}/data").out == cli("fit", "data").out


def test_directory_is_mirrored_and_success_marker_is_written_last(cli, bucket, s3):
    fragments = {name.replace("2020", "20%2020"): text for name, text in FRAGMENTS.items()}
    for name, text in {**fragments, "_SUCCESS": ""}.items():
        bucket.put_object(f"data/{name}", text)
    bucket.put_object("data-2/a.csv", "only starts with the same name")
    cli("fit-apply", f"{bucket.url}/data/", "--by=year", "--save=p.json", "-o", f"{bucket.url}/out")
    assert bucket.read_objects("out/").keys() == {*fragments, "_SUCCESS"}
    writes = [path for method, path in s3.requests if method == "PUT" and not path.endswith("/")]
    assert writes[-1] == f"/{bucket.name}/out/_SUCCESS"
    cli("invert", "p.json", f"{bucket.url}/out", "-o", "restored")
    assert {
        name: (cli.directory / "restored" / name).read_text() for name in fragments
    } == fragments


def test_only_a_successful_run_with_overwrite_replaces_a_directory(cli, bucket):
    old_objects = {"a.csv": "old", "stale.csv": "old", "_SUCCESS": ""}
    for name, text in old_objects.items():
        bucket.put_object(f"out/{name}", text)
    for name in "abcd":
        cli.write(f"data/{name}.csv", TABLE)
    cli("fit", "data", "-o", "p.json")
    command = ("apply", "p.json", "data", "-o", f"{bucket.url}/out")
    cli.assert_fails(1, f"{bucket.url}/out is not empty. Pass --overwrite", *command)
    invalid_path = cli.write("data/b2.csv", "x\n12y\n")
    cli.assert_fails(1, 'data/b2.csv line 2, column "x"', *command, "--overwrite")
    assert decode_objects(bucket.read_objects("out/")) == old_objects
    invalid_path.unlink()
    cli(*command, "--overwrite")
    expected = {f"{name}.csv": "x\n-1.0\n1.0\n" for name in "abcd"}
    assert decode_objects(bucket.read_objects("out/")) == {**expected, "_SUCCESS": ""}


def test_inputs_and_other_objects_are_never_replaced(cli, bucket):
    source, data = bucket.put_object("data/a.csv", TABLE), f"{bucket.url}/data"
    notes_url = bucket.put_object("out/notes.md", "mine")
    cli.assert_fails(
        2, "would replace an input table", "fit", source, "-o", f"{source}?region=us-east-1"
    )
    command = ("fit-apply", data, "--overwrite", "-o")
    cli.assert_fails(2, f"contains {data}, which this run uses", *command, bucket.url)
    cli.assert_fails(1, '"notes.md", which is not named as a table', *command, f"{bucket.url}/out")
    cli.assert_fails(2, "is a file, but several inputs need a directory", *command, notes_url)


def test_a_failed_or_interrupted_write_keeps_the_old_object(cli, bucket):
    cli("fit", "-o", "p.json", stdin=TABLE)
    command = ["apply", "p.json", "-j", "1", "-o", bucket.put_object("out.csv", "old")]
    multi_batch_csv = b"x\n" + b"1.23456789\n" * 300_000
    cli.assert_fails(1, '"12y" is not a number', *command, stdin=multi_batch_csv + b"12y\n")
    with subprocess.Popen(
        [*COMMAND, *command], cwd=cli.directory, stdin=subprocess.PIPE
    ) as process:
        process.stdin.write(multi_batch_csv)
        process.stdin.flush()
        process.terminate()
        assert process.wait(60) == 143
    assert bucket.read_objects() == {"out.csv": b"old"}


def test_aborted_upload_publishes_nothing(bucket):
    bucket.put_object("out.csv", "old")
    script = f"""
from normcli.storage import object_store as remote

class FailingReader:
    chunks = [b"half"]
    def read(self, size):
        return self.chunks.pop()

try:
    url = remote.Url.parse("{bucket.url}/out.csv")
    remote._upload_object(FailingReader(), *remote._resolve_url(url))
except IndexError:
    print("failed")
"""
    assert subprocess.check_output([sys.executable, "-c", script], timeout=60) == b"failed\n"
    assert bucket.read_objects() == {"out.csv": b"old"}


def test_directory_is_published_on_a_store_that_supports_rename():
    import fsspec

    from normcli.storage.atomic_directory import open_output_directory
    from normcli.storage.atomic_file import write_file

    with open_output_directory(
        "fsspec+memory://store/out", ["k=1/a.csv"], False, [], ["csv"]
    ) as paths:
        write_file(paths[0], b"x\n")
    memory = fsspec.filesystem("memory")
    assert memory.cat(memory.find("/store")) == {
        "/store/out/_SUCCESS": b"",
        "/store/out/k=1/a.csv": b"x\n",
    }


def test_missing_object_bucket_and_scheme_are_reported(cli, bucket):
    missing_url = f"{bucket.url}/absent.csv"
    cli.assert_fails(
        1, f"cannot read {missing_url}: no such object or directory", "fit", missing_url
    )
    cli.assert_fails(
        1,
        f"cannot read {missing_url}: no such object or directory",
        "apply",
        missing_url,
        stdin=TABLE,
    )
    cli.assert_fails(1, "the bucket does not exist", "fit", "-o", "s3://absent/p.json", stdin=TABLE)
    cli.assert_fails(2, "nope:// is not a known storage scheme", "fit", "nope://store/a.csv")


def test_credentials_do_not_leak_into_messages_or_params(cli, bucket, s3):
    bucket.put_object("data/a.csv", TABLE)
    options = f"?endpoint_override={quote(s3.endpoint, safe='')}&region=us-east-1"
    url = f"s3://CANARYKEY:CANARY/CANARY+@{bucket.name}/data"
    fitted = cli("fit", url + options)
    bucket.put_object("data/b.csv", "y\n1\n")
    failures = [
        cli.assert_fails(1, f"{bucket.url}/data/b.csv does not have", "fit", url + options),
        cli.assert_fails(
            1, f"cannot read {bucket.url}/data: ", "fit", f"{url}{options}&a=CANARY CANARY%"
        ),
    ]
    assert not any("CANARY" in result.text + result.err for result in (fitted, *failures))


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("s3://key:12/se?cret@bucket/user=a@b/x.csv?token=t", "s3://bucket/user=a@b/x.csv"),
        ("s3://key:p@ss@bucket/x.csv", "s3://bucket/x.csv"),
        ("s3://bucket/at=10:30/a@b.csv", "s3://bucket/at=10:30/a@b.csv"),
        ("hdfs://host:8020/a@b.csv", "hdfs://host:8020/a@b.csv"),
        ("https://token@host/x.csv?signature", "https://host/x.csv"),
    ],
)
def test_format_location_strips_credentials(location, expected):
    assert format_location(location) == expected


def test_redact_masks_credentials_from_the_environment(monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "CANARY")
    assert Url.parse("s3://bucket").redact("bad token CANARY.\n") == "bad token ***"


def test_non_table_objects_are_skipped_and_the_output_stays_outside(cli, bucket):
    data_url = f"{bucket.url}/data"
    bucket.put_object("data/part-00000", TABLE)
    bucket.put_object("data/README.md", "# Title\n")
    bucket.put_object("data/stats.json", '{"rows": 2}')
    result = cli("fit", data_url)
    assert result.json["rows"] == 2
    assert f'tables: "{data_url}/README.md", "{data_url}/stats.json".' in result.err
    cli.assert_fails(
        2, "is inside the input directory", "fit-apply", data_url, "-o", f"{data_url}/out"
    )
    bucket.put_object("data/more.orc", "ORC")
    cli.assert_fails(1, 'normcli does not read: "more.orc"', "fit", data_url)

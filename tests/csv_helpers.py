"""Runs fit, apply and invert in-process, for case tables that would be too slow through the CLI."""

import json

import normcli
from normcli.executors.threads import ThreadExecutor
from normcli.formats.reading import Reading
from normcli.formats.registry import ReaderFactory
from normcli.scan.dataset import build_sniffer_hints, discover_sources, open_dataset
from normcli.transform.dataset_writer import Destination, write_dataset
from normcli.transform.options import TransformOptions
from normcli.transform.transformer import Transformer


def fit_columns(path, **options):
    """Return the columns of the params file, keyed by their stripped names."""
    columns = json.loads(normcli.fit(path, **options).to_json())["columns"]
    return {name.strip(): column for name, column in columns.items()}


def run_round_trip(path, column, reading=None, transform_reading=None):
    """Return the output paths of apply and invert, which use `transform_reading` if it is set."""
    params = normcli.fit(path, columns=column, reading=reading)
    files = [path, path.with_name("normalized"), path.with_name("restored")]
    for inverse in (False, True):
        reader_factory = ReaderFactory(
            transform_reading or reading or Reading(), build_sniffer_hints(params, inverse)
        )
        with open_dataset(
            discover_sources([str(files[inverse])]), reader_factory, ThreadExecutor(1)
        ) as dataset:
            transformer = Transformer(params, dataset.schema, TransformOptions(is_inverse=inverse))
            write_dataset(transformer, dataset, Destination(str(files[inverse + 1])))
    return files[1:]

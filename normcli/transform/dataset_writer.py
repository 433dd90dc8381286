"""Transforms a data set into one file, or into a directory with a file for each input."""

import contextlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from normcli.errors import DataError, UsageError
from normcli.formats.base import Format, WriteRequest
from normcli.formats.registry import FORMATS, FORMATS_BY_EXTENSION, get_format_by_extension
from normcli.formats.schema import FragmentSchema, OutputColumn, OutputSchema, UnifiedSchema
from normcli.messages import quote_text
from normcli.missing_values import get_text_tokens
from normcli.scan.dataset import Dataset
from normcli.scan.scanner import FileScan, scan
from normcli.scan.type_inference import infer_passthrough_types
from normcli.storage import compression
from normcli.storage.atomic_directory import open_output_directory
from normcli.storage.atomic_file import open_sink, open_staged_sink
from normcli.storage.discovery import STANDARD_STREAM
from normcli.storage.urls import format_location, strip_credentials
from normcli.transform.file_transform import FileTransformer
from normcli.transform.transformer import TransformCounts, Transformer

# From this mean file size, a pass over the schemas costs little compared with a wasted write.
_MIN_BYTES_FOR_SCHEMA_PASS = 4 << 20


class Destination(NamedTuple):
    location: str = STANDARD_STREAM
    format_name: str | None = None
    is_directory: bool = False
    overwrite: bool = False
    protected_locations: Sequence[str] = ()  # which a replaced directory must not contain

    @property
    def requested_format(self) -> Format | None:
        if self.format_name:
            return FORMATS[self.format_name]
        return get_format_by_extension(strip_credentials(self.location).rstrip("/"))


class _Target(NamedTuple):
    location: str
    label: str | None = None  # its final name, if `location` is in a staging directory


def write_dataset(
    transformer: Transformer, dataset: Dataset, destination: Destination
) -> TransformCounts:
    output_format, location = destination.requested_format, strip_credentials(destination.location)
    # The protected locations are many, and workers do not need them.
    task = _WriteTask(FileTransformer(transformer), destination._replace(protected_locations=()))
    if output_format and output_format.is_typed and not dataset.schema.is_typed:
        task = replace(task, passthrough_types=task.infer_types(dataset, "float64"))
    # A final slash requests a directory even if the shell's glob matched only one file.
    if not destination.is_directory and not location.endswith("/"):
        return _run_pass(dataset, replace(task, targets=[_Target(destination.location)]))[0]

    names = [_get_output_name(f.source.name, output_format) for f in dataset.fragments]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise UsageError(
            f"two inputs would both be written as {quote_text(name)}. Pass the directory that "
            "holds them."
        )
    labels = [format_location(f"{location.rstrip('/')}/{name}") for name in names]
    with open_output_directory(
        destination.location,
        names,
        destination.overwrite,
        destination.protected_locations,
        FORMATS_BY_EXTENSION,
    ) as staged_locations:
        targets = list(map(_Target, staged_locations, labels, strict=True))
        return _write_directory(dataset, replace(task, targets=targets))


def _write_directory(dataset: Dataset, task: _WriteTask) -> TransformCounts:
    """Write each file to its target, with one schema for all typed outputs.

    The first pass assumes that every file has the first file's schema, so that small files are
    opened once. If one does not, all are written again with the unified schema.
    """
    first, output_format = dataset.schema, task.destination.requested_format
    if len(task.targets) == 1 or (output_format and not output_format.is_typed):
        return _run_pass(dataset, task)[0]
    schemas = []
    if output_format or first.is_typed:
        schemas.append(dataset.first_reader.get_fragment_schema(range(len(first.names))))
    pipes = [f.source for f in dataset.fragments if f.source.size is None and not f.source.spool]
    is_large = sum(dataset.sizes) >= _MIN_BYTES_FOR_SCHEMA_PASS * len(task.targets)
    is_dry_run = first.is_typed and is_large and not pipes
    first_pass = replace(task, expected_schemas=tuple(schemas), is_dry_run=is_dry_run)
    counts, other_schemas = _run_pass(dataset, first_pass)
    if not other_schemas:
        return _run_pass(dataset, task)[0] if is_dry_run else counts
    if pipes:
        raise DataError(
            f"{other_schemas[0].label} differs from {first.label} in its schema, and the pipe "
            f"{pipes[0].label} cannot be read again to unify them. Pass --format parquet."
        )

    from normcli.formats.arrow.unified_schema import unify_schemas

    types, schemas = task.passthrough_types, schemas + other_schemas
    if len({fragment.schema is None for fragment in schemas}) > 1:  # untyped among typed files
        types = task.infer_types(dataset, "int64")
    unified, types = unify_schemas(schemas, first.names, task.transformer.output_schema, types)
    return _run_pass(dataset, replace(task, passthrough_types=types, unified_schema=unified))[0]


def _run_pass(dataset: Dataset, task: _WriteTask) -> tuple[TransformCounts, list[FragmentSchema]]:
    """Also return the distinct schemas of the files that `task` skipped as unexpected."""
    total, schemas = TransformCounts(), list[FragmentSchema]()
    # The workers must stop before a failed run removes its staging directory.
    with contextlib.closing(scan(dataset, task.transformer.request, task)) as results:
        for result in results:
            if isinstance(result, TransformCounts):
                total.merge(result)
            elif result not in schemas:
                schemas.append(result)
    return total, schemas


def _get_output_name(name: str, output_format: Format | None) -> str:
    if output_format is None or get_format_by_extension(name) is output_format:
        return name
    codec = compression.get_codec_by_extension(name)
    stem = re.sub(r"\.[^./]*$", "", name[: -len(codec.suffix)] if codec else name)
    compression_suffix = codec.suffix if codec and not output_format.is_typed else ""
    return f"{stem}.{output_format.extensions[0]}{compression_suffix}"


@dataclass(frozen=True)
class _WriteTask:
    """The scan's consumer: writes one file to the target with the same index."""

    file_transformer: FileTransformer
    destination: Destination
    targets: Sequence[_Target] = ()
    passthrough_types: Mapping[str, str] = field(default_factory=dict)
    unified_schema: UnifiedSchema | None = None
    # If set, a file with typed output and none of these schemas returns its schema, unwritten.
    expected_schemas: tuple[FragmentSchema, ...] | None = None
    is_dry_run: bool = False

    @property
    def transformer(self) -> Transformer:
        return self.file_transformer.transformer

    @property
    def na_tokens(self) -> tuple[str, ...]:
        """The text tokens that apply to every column, and so to the pass-through ones."""
        transformer = self.transformer
        return get_text_tokens(transformer.params.na + transformer.options.cells.common_na)

    def infer_types(self, dataset: Dataset, empty_type: str) -> dict[str, str]:
        schema, fitted_types = self.transformer.output_schema, self.transformer.params.input_types
        return infer_passthrough_types(dataset, schema, self.na_tokens, fitted_types, empty_type)

    def __call__(self, file: FileScan) -> TransformCounts | FragmentSchema:
        output_format, types = self._choose_format(file), {}
        if output_format.is_typed:
            if self.expected_schemas is not None:
                schema = file.reader.get_fragment_schema(file.positions)
                if schema not in self.expected_schemas:
                    return schema
            columns = zip(file.positions, self.transformer.schema.names, strict=True)
            types = {p: self.passthrough_types.get(name, "string") for p, name in columns}
        if self.is_dry_run:
            return TransformCounts()
        location, label = self.targets[file.index]
        with open_staged_sink(location, label) if label else open_sink(location) as sink:
            request = WriteRequest(
                file.reader,
                _relocate_outputs(self.transformer.output_schema, file),
                sink,
                file.positions,
                types,
                self.na_tokens,
                self.unified_schema,
            )
            return self.file_transformer.write_file(file, output_format.open_writer(request))

    def _choose_format(self, file: FileScan) -> Format:
        requested, actual = self.destination.requested_format, FORMATS[file.reader.format_name]
        if requested is None:
            return actual
        if self.destination.format_name or requested.is_typed or actual.is_typed:
            return requested
        # A .csv file that holds tabs keeps them when it is written to another .csv file.
        return actual if requested is get_format_by_extension(file.source.name) else requested


def _relocate_outputs(schema: OutputSchema, file: FileScan) -> OutputSchema:
    """Return `schema` with the positions and names that the columns have in `file`."""
    if file.has_first_schema:
        return schema

    def relocate_column(column: OutputColumn) -> OutputColumn:
        if column.position is None:
            return column
        position = file.positions[column.position]
        return column._replace(position=position, name=file.schema.names[position])

    return replace(
        schema,
        columns=list(map(relocate_column, schema.columns)),
        list_columns=list(map(relocate_column, schema.list_columns)),
        dropped=[file.positions[position] for position in schema.dropped],
        keys=[file.positions[position] for position in schema.keys],
    )

"""The Python API. It runs the same code as the commands."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal, Self, TypeIs

from normcli.config import load_config
from normcli.errors import UsageError
from normcli.executors.threads import ThreadExecutor, count_usable_cores
from normcli.fit_keywords import build_fit_options
from normcli.fitting.pipeline import fit_dataset
from normcli.formats.reading import Reading
from normcli.formats.registry import ReaderFactory
from normcli.methods.registry import METHOD_OPTIONS
from normcli.option_syntax import (
    format_assignments,
    parse_cell_options,
    parse_mappings,
    to_strings,
)
from normcli.params import json_reader, json_writer
from normcli.params.legacy_pickle import migrate_state
from normcli.params.model import FittedParams
from normcli.scan.dataset import Dataset, discover_sources, open_dataset
from normcli.scan.scanner import scan
from normcli.storage.atomic_file import write_file
from normcli.transform.file_transform import FileTransformer
from normcli.transform.options import TransformOptions
from normcli.transform.transformer import Transformer

type Location = str | os.PathLike[str]
type Selectors = str | Sequence[str] | None
type _Values = str | float | Sequence[str | float]
type Assignments = _Values | Mapping[str, _Values] | None


class Params(FittedParams):
    """What `fit` learned. It never changes, and neither does a table that is passed to it."""

    @classmethod
    def _from_model(cls, params: FittedParams) -> Self:
        return cls(**vars(params))

    def apply[Table](
        self,
        table: Table,
        *,
        columns: Selectors = None,
        exclude: Selectors = None,
        map: Mapping[str, str] | Selectors = None,
        na: Assignments = None,
        not_na: Assignments = None,
        clip: bool | None = None,
        decimals: int | None = None,
        dtype: Literal["float32", "float64"] | None = None,
        unseen: Literal["error", "global"] = "error",
        norm_column: str | None = None,
        force: bool = False,
        threads: int | None = None,
    ) -> Table:
        """Return a normalized copy of a DataFrame or an Arrow table, as `normcli apply` would."""
        options = TransformOptions(
            columns=to_strings(columns),
            exclude=to_strings(exclude),
            mappings=parse_mappings(format_assignments(map), self.columns),
            cells=parse_cell_options(format_assignments(na), format_assignments(not_na)),
            clip=clip,
            decimals=decimals,
            dtype=dtype,
            unseen=unseen,
            norm_column=norm_column,
            force=force,
        )
        return self._transform_table(table, options, threads)

    def invert[Table](
        self,
        table: Table,
        *,
        columns: Selectors = None,
        exclude: Selectors = None,
        map: Mapping[str, str] | Selectors = None,
        spread: bool = False,
        clip: bool = False,
        decimals: int | None = None,
        dtype: Literal["float32", "float64", "fitted"] | None = None,
        unseen: Literal["error", "global"] = "error",
        norm_column: str | None = None,
        force: bool = False,
        threads: int | None = None,
    ) -> Table:
        """Return a copy in the original units, as `normcli invert` would."""
        options = TransformOptions(
            is_inverse=True,
            columns=to_strings(columns),
            exclude=to_strings(exclude),
            mappings=parse_mappings(format_assignments(map), self.columns),
            spread=spread,
            clip=clip,
            decimals=decimals,
            dtype=dtype,
            unseen=unseen,
            norm_column=norm_column,
            force=force,
        )
        return self._transform_table(table, options, threads)

    def to_json(self) -> bytes:
        """Return the content of the params file."""
        return json_writer.to_json(self)

    def save(self, path: Location) -> None:
        """Write the params file, atomically."""
        write_file(path, self.to_json())

    def __getstate__(self) -> bytes:
        """A pickle holds the JSON document, so that it depends on no internal class."""
        return self.to_json()

    def __setstate__(self, state: bytes | dict[str, object]) -> None:
        if isinstance(state, bytes):
            vars(self).update(vars(json_reader.from_json(state, "the pickled params")))
        else:
            vars(self).update(vars(migrate_state(state)))

    def _transform_table[Table](
        self, table: Table, options: TransformOptions, threads: int | None
    ) -> Table:
        from normcli.formats.memory.reader import create_memory_reader
        from normcli.formats.memory.writer import create_memory_writer

        executor, reader = _create_executor(threads), create_memory_reader(table)
        dataset = Dataset.from_memory(reader, executor)
        transformer = Transformer(self, dataset.schema, options)
        writer = create_memory_writer(reader, transformer.output_schema)
        consume = functools.partial(FileTransformer(transformer).write_file, writer=writer)
        list(scan(dataset, transformer.request, consume))
        return writer.table


def declare_method_options[Function: Callable[..., object]](function: Function) -> Function:
    """List each method option as a keyword in the signature, in place of `**method_options`."""
    signature = inspect.signature(function)
    *declared, _ = signature.parameters.values()
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
        for name in METHOD_OPTIONS
    ]
    vars(function)["__signature__"] = signature.replace(parameters=[*declared, *keywords])
    return function


def validate_method_options(method_options: Mapping[str, object], function_name: str) -> None:
    for name in method_options.keys() - METHOD_OPTIONS.keys():
        raise TypeError(f"{function_name}() got an unexpected keyword argument {name!r}")


@declare_method_options
def fit(
    table_or_path: object,
    method: str | Sequence[str] | Mapping[str, str] | None = None,
    *,
    columns: Selectors = None,
    exclude: Selectors = None,
    target: Selectors = None,
    na: Assignments = None,
    not_na: Assignments = None,
    suffix: Assignments = None,
    by: Selectors = None,
    shared: bool | None = None,
    norm_column: str | None = None,
    fill: Assignments = None,
    missing_indicator: bool | None = None,
    clip: bool | None = None,
    winsorize: tuple[float, float] | None = None,
    weights: str | None = None,
    where: str | Sequence[str] | None = None,
    map: Mapping[str, str] | Selectors = None,
    config: Location | None = None,
    reading: Reading | None = None,
    threads: int | None = None,
    **method_options: object,
) -> Params:
    """Learn parameters from a DataFrame, an Arrow table, a path or a list of paths.

    `method` is a name, a list such as `["zscore", "price=minmax"]`, or a mapping from columns to
    names. The other keywords are the options of `normcli fit`; `reading` holds those for CSV.
    None takes the value in `config`, or else the default: z-scores, and nothing more.
    """
    validate_method_options(method_options, "fit")
    keywords = dict(
        method=method,
        columns=columns,
        exclude=exclude,
        target=target,
        na=na,
        not_na=not_na,
        suffix=suffix,
        by=by,
        shared=shared,
        norm_column=norm_column,
        fill=fill,
        missing_indicator=missing_indicator,
        clip=clip,
        winsorize=winsorize,
        weights=weights,
        where=where,
        map=map,
        **method_options,
    )
    if isinstance(weights, Iterable) and not isinstance(weights, str):
        raise UsageError("weights is the name of a column. Add the weights to the table.")
    loaded = load_config(config)
    options = build_fit_options(keywords, loaded)
    factory = ReaderFactory(loaded.merge_reading(reading or Reading()), options.sniffer_hints)
    executor = _create_executor(loaded.merge_threads(threads))
    with _open_input(table_or_path, factory, executor) as dataset:
        return Params._from_model(fit_dataset(dataset, options).params)


def load(path: Location) -> Params:
    """Read a params file."""
    return Params._from_model(json_reader.read_params(os.fspath(path)))


def _create_executor(threads: int | None) -> ThreadExecutor:
    if threads is not None and threads < 1:
        raise UsageError(f"threads must be 1 or more, not {threads}.")
    return ThreadExecutor(threads or count_usable_cores())


def _is_path(value: object) -> TypeIs[str | os.PathLike[str]]:
    return isinstance(value, str | os.PathLike)


@contextlib.contextmanager
def _open_input(
    table_or_path: object, factory: ReaderFactory, executor: ThreadExecutor
) -> Iterator[Dataset]:
    paths: Sequence[object]
    paths = table_or_path if isinstance(table_or_path, list | tuple) else [table_or_path]
    if paths and all(map(_is_path, paths)):
        sources = discover_sources([os.fspath(path) for path in paths if _is_path(path)])
        with open_dataset(sources, factory, executor) as dataset:
            yield dataset
    else:
        from normcli.formats.memory.reader import create_memory_reader

        yield Dataset.from_memory(create_memory_reader(table_or_path), executor)

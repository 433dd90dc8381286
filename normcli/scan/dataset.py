"""One or more files, or a table in memory, as a single table."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from normcli.executors.base import Executor, Results
from normcli.formats.base import TableReader
from normcli.formats.reading import SnifferHints
from normcli.formats.registry import FORMATS_BY_EXTENSION, ReaderFactory
from normcli.params.model import FittedParams
from normcli.storage.discovery import Source, find_sources


@dataclass
class Progress:
    """The input bytes of the current pass, for a progress bar to poll."""

    bytes_done: float = 0
    bytes_total: float | None = None


@dataclass
class Fragment:
    """One file of a data set. It can be sent to a worker, which then opens the file itself."""

    index: int
    source: Source
    factory: ReaderFactory | None  # None for a table in memory
    reader: TableReader | None = None  # if it is open already, since a pipe cannot be reopened

    def __reduce__(self) -> tuple[object, ...]:
        return Fragment, (self.index, self.source.make_portable(), self.factory)

    def open(self) -> contextlib.AbstractContextManager[TableReader]:
        reader = self.reader
        if self.factory:
            self.reader = None  # a reader makes one pass, so the next pass reopens the file
            if not reader:
                return self.factory.open(self.source)
        assert reader
        return contextlib.nullcontext(reader)


class Dataset:
    """The first file's schema is the data set's, and its positions identify the columns."""

    def __init__(
        self,
        first_reader: TableReader,
        sources: Sequence[Source],
        factory: ReaderFactory | None,
        executor: Executor,
        progress: Progress,
    ) -> None:
        self.first_reader, self.executor, self.progress = first_reader, executor, progress
        partitions = [key for key in sources[0].partitions if key not in first_reader.schema.names]
        self.schema = replace(first_reader.schema, partition_keys=partitions)
        later_factory = factory.with_template(first_reader) if factory else None
        self.fragments = [Fragment(0, sources[0], factory, first_reader)]
        self.fragments += (
            Fragment(index, source, later_factory) for index, source in enumerate(sources[1:], 1)
        )
        self.sizes = [source.size or 0 for source in sources]
        self.has_retained_values = False

    @classmethod
    def from_memory(cls, reader: TableReader, executor: Executor) -> Dataset:
        return cls(reader, [Source("", 1)], None, executor, Progress())

    def track_pass[Result](self, results: Results[Result]) -> Results[Result]:
        """Yield one pass's result per fragment, update `progress`, and verify the files."""
        progress = self.progress
        progress.bytes_done, progress.bytes_total = 0, sum(self.sizes) if all(self.sizes) else None
        with contextlib.closing(results):
            steps = zip(results, itertools.accumulate(self.sizes), strict=True)
            for count, (result, bytes_done) in enumerate(steps, 1):
                # Workers compare only sizes, and a file can change after its turn. A single input
                # is verified as it is read, and by now its output may have replaced it.
                if count == len(self.fragments) > 1:
                    _verify_unchanged(fragment.source for fragment in self.fragments)
                # Other processes report progress only by finishing a file.
                progress.bytes_done = max(progress.bytes_done, bytes_done)
                yield result


def discover_sources(inputs: Sequence[str] | None) -> list[Source]:
    """Return the table files that paths, directories and URLs stand for; none is standard input."""
    return find_sources(inputs or (), FORMATS_BY_EXTENSION)


def build_sniffer_hints(params: FittedParams, is_normalized: bool = False) -> SnifferHints:
    columns = params.all_columns.values()
    return SnifferHints(
        frozenset(params.input_names),
        params.input_has_header,
        {column.name: column.decimal_separator for column in columns if column.decimal_separator},
        is_normalized,
        frozenset(text for column in columns for text, _ in column.rules.suffixes),
    )


@contextlib.contextmanager
def open_dataset(
    sources: Sequence[Source],
    factory: ReaderFactory,
    executor: Executor,
    progress: Progress | None = None,
) -> Iterator[Dataset]:
    sources[0].verify_unchanged()
    try:
        with factory.open(sources[0]) as reader:
            yield (dataset := Dataset(reader, sources, factory, executor, progress or Progress()))
    except Exception:
        _verify_unchanged(sources)  # a file that changed while it was read looks corrupt
        raise
    if dataset.has_retained_values:  # a worker that took over a file's values has read it again
        _verify_unchanged(sources)


def _verify_unchanged(sources: Iterable[Source]) -> None:
    for source in sources:
        source.verify_unchanged()

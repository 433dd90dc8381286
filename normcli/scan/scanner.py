"""The one loop over batches.

A pass has three levels. `scan` gives each file to a consumer, on any worker, and yields the
consumers' results in file order. A consumer calls `FileScan.map` with a function that processes
one batch, on any thread, and receives those results in row order.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from normcli.errors import DataError
from normcli.executors.base import ForkPolicy, Results, Worker, always_fork
from normcli.executors.threads import ordered_map
from normcli.formats.base import BatchLoader, TableReader
from normcli.formats.schema import KeySource, TableSchema
from normcli.messages import quote_text
from normcli.scan.dataset import Dataset, Fragment, Progress
from normcli.scan.group_index import GroupIndex
from normcli.scan.projection import Projection
from normcli.scan.request import ScanRequest, align_columns
from normcli.scan.scan_batch import FileColumns, ScanBatch

type Consumer[Result] = Callable[[FileScan], Result]


class FileScan:
    """One open file during a pass."""

    def __init__(
        self, scanner: _Scanner, fragment: Fragment, reader: TableReader, worker: Worker
    ) -> None:
        self._scanner, self.reader, self.worker = scanner, reader, worker
        self.index, self.source, self.schema = fragment.index, fragment.source, reader.schema
        first = scanner.schema
        # The position in this file of each column of the first file.
        self.positions = align_columns(first, self.schema)
        self.has_first_schema = (self.schema.names, self.schema.types) == (first.names, first.types)
        list_items = scanner.request.list_items
        self.columns = FileColumns(self.schema, self.positions, self.has_first_schema, list_items)

    def map[Result](
        self,
        process: Callable[[ScanBatch], Result],
        group_index: GroupIndex | None = None,
        reads_all_columns: bool = False,
    ) -> Iterator[Result]:
        """Yield `process(batch)` for each batch, in order. `group_index` numbers the keys."""
        projection, progress = self._scanner.get_projection(self.columns), self._scanner.progress
        self._require_partitions(projection.key_sources)

        def load_and_process(load: BatchLoader) -> tuple[int, Result]:
            batch, partitions = load(), self.source.partitions
            with np.errstate(all="ignore"):  # consumers check their results instead
                scanned = projection.read_batch(batch, self.columns, partitions, group_index)
                return batch.size, process(scanned)

        if self.reader.size is None:
            progress.bytes_total = None
        # A typed file measures its batches in rows.
        stored_size, size = self.source.size, self.reader.size
        bytes_per_unit = stored_size / size if stored_size and size else 1
        loaders = self.reader.read_batches(
            projection.numeric_columns, None if reads_all_columns else projection.other_positions
        )
        results = ordered_map(load_and_process, loaders, self.worker.thread_count)
        for index, (batch_size, result) in enumerate(results):
            if index:  # a file of one batch needs only the check at its end
                self.source.verify_unchanged()
            progress.bytes_done += batch_size * bytes_per_unit
            yield result
        self.source.verify_unchanged()

    def _require_partitions(self, keys: Sequence[KeySource]) -> None:
        for key in keys:
            if isinstance(key, str) and key not in self.source.partitions:
                raise DataError(
                    f"{self.source.label} is not in a {quote_text(key + '=')} directory, as "
                    f"{self._scanner.schema.label} is."
                )


class _Scanner[Result]:
    """The executor's task for one pass. It is sent to each worker once."""

    def __init__(
        self,
        schema: TableSchema,
        request: ScanRequest,
        consume: Consumer[Result],
        progress: Progress,
    ) -> None:
        self.schema, self.request, self._consume, self.progress = schema, request, consume, progress
        first = FileColumns(schema, range(len(schema.names)), True, request.list_items)
        self._first_projection = Projection(request, schema, first)

    def __call__(self, fragment: Fragment, worker: Worker) -> Result:
        with fragment.open() as reader:
            return self._consume(FileScan(self, fragment, reader, worker))

    def get_projection(self, file: FileColumns) -> Projection:
        if file.has_first_schema:
            return self._first_projection
        return Projection(self.request, self.schema, file)


def scan[Result](
    dataset: Dataset,
    request: ScanRequest,
    consume: Consumer[Result],
    should_fork: ForkPolicy[Result] = always_fork,
) -> Results[Result]:
    """Yield `consume(file)` for each file, in order. A cluster needs `consume` to be picklable."""
    task = _Scanner(dataset.schema, request, consume, dataset.progress)
    results = dataset.executor.map(task, dataset.fragments, dataset.sizes, should_fork)
    return dataset.track_pass(results)


def scan_and_persist[Result, Retained](
    dataset: Dataset,
    request: ScanRequest,
    consume: Consumer[tuple[Result, Retained]],
    should_fork: ForkPolicy[tuple[Result, Retained]] = always_fork,
) -> Results[tuple[Result, Retained]]:
    """Like `scan`, but with the results of `Executor.map_and_persist`."""
    dataset.has_retained_values = True
    task = _Scanner(dataset.schema, request, consume, dataset.progress)
    results = dataset.executor.map_and_persist(task, dataset.fragments, dataset.sizes, should_fork)
    return dataset.track_pass(results)

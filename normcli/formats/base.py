"""The interfaces that every table format implements: batches in, and transformed batches out.

Columns are identified by their position in the file.
"""

import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Protocol

from normcli.array_types import Bytes, Floats, IntMatrix, Ints, Mask, Matrix
from normcli.formats.reading import Reading, SnifferHints
from normcli.formats.schema import FragmentSchema, OutputSchema, TableSchema, UnifiedSchema
from normcli.storage.atomic_file import Sink
from normcli.storage.discovery import Source
from normcli.storage.input_stream import InputStream

if TYPE_CHECKING:
    import pyarrow as pa


class NumericColumns(NamedTuple):
    """The columns to read as numbers. Each field has an entry per column."""

    positions: Sequence[int]
    na_tokens: Sequence[Sequence[str]]  # text tokens, besides the default ones
    suffixes: Sequence[Mapping[str, float]] = ()  # factors by suffix; empty if no column has any
    # The length that each list must have, by position. A reader may reject any other length.
    list_lengths: Mapping[int, int] = {}
    # Whether text with only empty cells is an error, instead of a blank line that is skipped.
    rejects_empty_rows: bool = False


class NumericBatch(NamedTuple):
    values: Matrix  # (columns, rows), with NaN wherever a cell is not a number
    parse_stats: IntMatrix  # a row per column; see `normcli.formats.parse_stats`


class StringEncoding(enum.Enum):
    TEXT = enum.auto()
    CSV = enum.auto()  # with any quotes
    INT64 = enum.auto()  # the eight bytes of an integer


class StringColumn(NamedTuple):
    """A column's cells as byte ranges of a padded buffer."""

    data: Bytes
    starts: Ints
    ends: Ints
    encoding: StringEncoding
    dictionary_indices: Ints | None = (
        None  # of each row's range, where -1 is the last; or a range per row
    )

    def take_rows(self, rows: Ints) -> StringColumn:
        if self.dictionary_indices is None:
            return self._replace(starts=self.starts[rows], ends=self.ends[rows])
        return self._replace(dictionary_indices=self.dictionary_indices[rows])

    def decode_dictionary(self) -> StringColumn:
        """Return the same cells with a range per row."""
        if self.dictionary_indices is None:
            return self
        return self._replace(dictionary_indices=None).take_rows(self.dictionary_indices)


class ListColumn(NamedTuple):
    """Lists of numbers, as flat values with offsets. A null list has no items."""

    values: Floats  # NaN for a missing item
    offsets: Ints  # row r has values[offsets[r] : offsets[r + 1]]
    is_null: Mask  # per row
    is_item_null: Mask  # per item: whether a NaN stands for a null
    flags: int = 0  # `parse_stats.FLAGS` of the items

    @property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]


class TransformedBatch(NamedTuple):
    """The new numbers of one batch."""

    values: Matrix  # a row per column of the `OutputSchema`; NaN is a cell that was missing
    na_mask: Mask | None  # the cells that become missing
    lists: Sequence[ListColumn]  # one per list column of the `OutputSchema`


class Batch(Protocol):
    """Consecutive rows of one file."""

    @property
    def row_count(self) -> int: ...

    @property
    def size(self) -> int:
        """The part of `TableReader.size` that it covers."""

    def read_numbers(self) -> NumericBatch:
        """Return the numeric columns, in arrays that the caller may overwrite."""

    def compute_parse_stats(self, columns: Sequence[int], rows: Ints) -> IntMatrix:
        """Return the statistics of some numeric columns, by index, as if there were only `rows`."""

    def read_lists(self, position: int) -> ListColumn:
        """Return a list column, whose values the caller may overwrite."""

    def read_strings(self, position: int) -> StringColumn: ...

    def get_text(self, row: int, position: int) -> str: ...

    def get_location(self, row: int) -> str:
        """Return the row's location for a message, such as `train.csv line 812`."""


# Calling it does the part of the reading that can run in parallel.
type BatchLoader = Callable[[], Batch]
# Returns the column at a position as an Arrow string array.
type StringView = Callable[[Batch, int], pa.Array]


class ArrowView(NamedTuple):
    """A reader's pass-through columns as Arrow arrays: the generic route to a typed format."""

    schema: pa.Schema  # of all the reader's columns
    read_arrays: Callable[[Batch], list[pa.Array]]


class TableReader(Protocol):
    format_name: str
    size: int | None  # bytes of text or rows of a typed table, where that is known in advance

    @property
    def schema(self) -> TableSchema: ...

    def read_batches(
        self, numeric_columns: NumericColumns, other_positions: Sequence[int] | None
    ) -> Iterator[BatchLoader]:
        """Read the file once. Batches also hold `other_positions`, where None means all columns."""

    def get_template(self) -> object:
        """Return what was detected, for `ReadRequest.template` of the data set's later files."""

    def get_decimal_separator(self, position: int) -> str | None:
        """Return a column's separator, if the file's text determines it."""

    def get_prefix_stats(self) -> IntMatrix:
        """Return the parse statistics of the rows that the sniffer read; zeros if it read none."""

    def sample_strings(self, positions: Sequence[int]) -> dict[int, list[str]]:
        """Return distinct values from the first rows of columns of the type STRING."""

    def find_list_length(self, position: int) -> int | None:
        """Return the length of a column's first non-empty list, or None if there is none."""

    def get_fragment_schema(self, positions: Sequence[int]) -> FragmentSchema:
        """`positions` has the position in this file of each column of the first file."""

    def open_string_view(self, key_positions: Sequence[int]) -> StringView:
        """Return the generic route to a text format. Group keys keep the text that `fit` saw."""

    def open_arrow_view(self, types: Mapping[int, str], na_tokens: Sequence[str]) -> ArrowView:
        """Return a view of the positions in `types`. Only an untyped file uses their type names."""


class TableWriter[Encoded](Protocol):
    reads_all_columns: bool  # whether batches must also hold the pass-through columns

    def encode(self, batch: Batch, transformed: TransformedBatch) -> Encoded:
        """Prepare a batch for `write`. This runs in parallel."""

    def write(self, encoded: Encoded) -> None:
        """Receives the batches in order."""

    def finish(self) -> None:
        """Called only if every batch was written."""


class ReadRequest(NamedTuple):
    source: Source
    file: BinaryIO  # the stored bytes
    stream: InputStream  # the decompressed bytes
    size: int | None  # None for a pipe or a compressed file, which cannot seek
    reading: Reading
    hints: SnifferHints
    template: object  # from the first file's reader, whose format may be another; else None


class WriteRequest(NamedTuple):
    reader: TableReader
    output_schema: OutputSchema
    sink: Sink
    column_order: Sequence[int]  # the reader's positions, in the order of the first file
    passthrough_types: Mapping[int, str]  # by position, where untyped input becomes typed output
    na_tokens: Sequence[str]  # the text tokens that apply to pass-through columns
    unified_schema: UnifiedSchema | None  # if the data set's files differ in their schemas


class Format(Protocol):
    """An entry of `normcli.formats.registry`. It imports its reader and writer on first use."""

    name: str
    extensions: tuple[str, ...]
    is_typed: bool  # whether files store a type for each column
    prefetch_size: int  # bytes to read at once from a later file, to serve format detection
    # Dotted names of the kernels that are needed last, which a cold start compiles in parallel.
    read_kernels: tuple[str, ...]
    write_kernels: tuple[str, ...]

    def matches_content(self, prefix: bytes) -> bool: ...

    def open_reader(self, request: ReadRequest) -> AbstractContextManager[TableReader]: ...

    def open_writer(self, request: WriteRequest) -> TableWriter[Any]:
        """Use a fast path if the reader has the same format, and else one of the reader's views."""

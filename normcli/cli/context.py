"""How one run of a command opens its inputs, chooses an executor and reports to the user."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from normcli.cli import console
from normcli.errors import UsageError
from normcli.executors.base import Executor
from normcli.executors.processes import ProcessExecutor
from normcli.executors.threads import ThreadExecutor, count_usable_cores
from normcli.formats.registry import DEFAULT_FORMAT, ReaderFactory, get_format_by_extension
from normcli.jit import background_compile
from normcli.messages import NOTICE_NAME_LIMIT, escape_text
from normcli.params.json_reader import read_params
from normcli.params.model import FittedParams
from normcli.scan.dataset import Dataset, Progress, open_dataset
from normcli.storage.discovery import STANDARD_STREAM, Source
from normcli.storage.urls import file_url_to_path, is_url

# The kernels that fitting and rounding call last, which a cold start compiles in the background.
STATISTICS_KERNELS = (
    "normcli.fitting.column_profile.classify_columns",
    "normcli.fitting.extremes.add_extremes",
    "normcli.stats.moments.compute_moments",
)
ROUNDING_KERNELS = ("normcli.decimal_conversion.round_cells",)


@dataclass
class CommandContext:
    thread_count: int | None
    scheduler: str | None
    is_quiet: bool
    _skipped_files: list[str] = field(default_factory=list, init=False)

    @contextlib.contextmanager
    def open_dataset(
        self,
        sources: Sequence[Source],
        factory: ReaderFactory,
        progress_label: str | None,
        other_locations: Sequence[str | None],
        last_kernels: Sequence[str] = STATISTICS_KERNELS,
    ) -> Iterator[Dataset]:
        """Open `sources` on the executor that suits them.

        `other_locations` are the command's params and outputs. A `progress_label` of None disables
        the progress bar. `last_kernels` are compiled in the background.
        """
        progress, thread_count = Progress(), self.thread_count or count_usable_cores()
        listings = (source.listing for source in sources if source.listing)
        self._skipped_files = [path for listing in listings for path in listing.skipped_files]
        locations = [*(source.location for source in sources), *filter(None, other_locations)]
        executor_type = ProcessExecutor if _can_fork(locations) else ThreadExecutor
        executor: Executor = executor_type(thread_count)
        input_format = get_format_by_extension(sources[0].name) or DEFAULT_FORMAT
        kernels = (*input_format.read_kernels, *last_kernels) if thread_count > 1 else ()
        with contextlib.ExitStack() as stack:
            stack.enter_context(background_compile.schedule_kernels(kernels))
            if self.scheduler:
                from normcli.executors.dask import connect_cluster

                executor = stack.enter_context(connect_cluster(self.scheduler, sources, executor))
            if progress_label and not self.is_quiet:
                stack.enter_context(console.show_progress(progress, progress_label))
            yield stack.enter_context(open_dataset(sources, factory, executor, progress))

    def print_summary(self, *lines: str) -> None:
        """Print `lines`, and then the files that the input directories skipped."""
        skipped_files, self._skipped_files = self._skipped_files, []
        if not self.is_quiet:
            console.print_status([*lines, _describe_skipped_files(skipped_files)])


def _can_fork(locations: Sequence[str]) -> bool:
    """macOS's libraries do not survive a fork, and neither do an object store's connections."""
    return sys.platform == "linux" and not any(map(is_url, map(file_url_to_path, locations)))


def _describe_skipped_files(paths: Sequence[str]) -> str:
    if not paths:
        return ""
    names = ", ".join(f'"{escape_text(path, 400)}"' for path in paths[:NOTICE_NAME_LIMIT])
    unnamed_count = len(paths) - NOTICE_NAME_LIMIT
    remainder = f" and {unnamed_count:,} more" if unnamed_count > 0 else ""
    return f"Skipped, not read as tables: {names}{remainder}."


def load_params(location: str, inputs: Sequence[str] | None) -> FittedParams:
    """Read the params of a command that also reads `inputs`."""
    if location == STANDARD_STREAM and STANDARD_STREAM in (inputs or [STANDARD_STREAM]):
        raise UsageError(
            "PARAMS and INPUT cannot both be standard input. Name a file for one of them."
        )
    return read_params(location)

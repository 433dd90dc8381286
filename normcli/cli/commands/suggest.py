"""`normcli suggest`"""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated

from normcli.cli.options.common import (
    Columns,
    ContextFlags,
    Exclude,
    Inputs,
    Na,
    NotNa,
    ReadingFlags,
    Suffix,
    create_option,
)
from normcli.cli.options.fit import Target, Where
from normcli.cli.output_checks import reject_output_in_input_directory
from normcli.config import Config
from normcli.errors import UsageError
from normcli.fit_keywords import build_fit_options
from normcli.formats.registry import FORMATS_BY_EXTENSION, ReaderFactory
from normcli.messages import pluralize
from normcli.scan.dataset import discover_sources
from normcli.storage.atomic_file import open_sink, reject_overwrite, require_open_descriptor
from normcli.storage.compression import get_codec_by_extension
from normcli.storage.discovery import Source
from normcli.storage.file_types import UNSUPPORTED_EXTENSION, get_extension
from normcli.storage.urls import file_url_to_path, format_location, strip_credentials
from normcli.suggestion.advisor import Suggestion, suggest_columns
from normcli.suggestion.config_writer import format_config, format_options


def suggest(
    *,
    inputs: Inputs = None,
    output: Annotated[
        str, create_option("-o", "--output", metavar="FILE", help="Default: standard output.")
    ] = "-",
    target: Target = None,
    columns: Columns = None,
    exclude: Exclude = None,
    where: Where = None,
    na: Na = None,
    not_na: NotNa = None,
    suffix: Suffix = None,
    reading: ReadingFlags,
    context: ContextFlags,
) -> None:
    """Suggest a method for each column, and write a TOML config for fit.

    A comment gives the reason for each column. The config also records the options that select
    and read the data, so fit needs no other flag.

    \b
    Example:
      normcli suggest train.csv --target price -o config.toml
      normcli fit train.csv --config config.toml -o params.json
    """
    keywords = {
        "target": target,
        "columns": columns,
        "exclude": exclude,
        "where": where,
        "na": na,
        "not_na": not_na,
        "suffix": suffix,
    }
    options, options_text = build_fit_options(keywords, Config()), format_options(keywords, reading)
    sources, factory = discover_sources(inputs), ReaderFactory(reading, options.sniffer_hints)
    _validate_output(output, sources)
    with open_sink(output) as sink:  # opened first, so that a bad path fails before the scan
        with context.open_dataset(sources, factory, "Profiling", [output]) as dataset:
            suggestion = suggest_columns(dataset, options)
        sink.write(format_config(options_text, suggestion).encode())
    context.print_summary(_describe_suggestion(suggestion))


def _validate_output(output: str, sources: Sequence[Source]) -> None:
    reject_overwrite(output, "-o", [source.location for source in sources], "an input table")
    require_open_descriptor(output)
    path = strip_credentials(file_url_to_path(output))
    codec = get_codec_by_extension(path)
    extension = codec.suffix.removeprefix(".") if codec else get_extension(path)
    is_data_extension = extension in (*FORMATS_BY_EXTENSION, "json")
    if codec or is_data_extension or UNSUPPORTED_EXTENSION.fullmatch(extension):
        raise UsageError(
            f"-o {format_location(output)}: a config is written as uncompressed TOML, not as "
            f".{extension}. Use the extension .toml."
        )
    if extension != "toml":  # the listing of a directory skips .toml files
        reject_output_in_input_directory(output, "-o", sources)


def _describe_suggestion(suggestion: Suggestion) -> str:
    counts = Counter(column.options["method"] for column in suggestion.columns if column.options)
    methods = ", ".join(f"{method} for {count:,}" for method, count in counts.most_common())
    left_out_count = len(suggestion.columns) - counts.total()
    size = f"{pluralize(counts.total(), 'column')} on {pluralize(suggestion.row_count, 'row')}"
    left_out = f" Left out: {pluralize(left_out_count, 'column')}." if left_out_count else ""
    return f"Suggested methods for {size}: {methods}.{left_out}"

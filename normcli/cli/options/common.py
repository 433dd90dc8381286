"""The arguments and options that several commands share."""

from typing import Annotated, Any, Literal

from typer import Argument, Option
from typer.models import OptionInfo

from normcli.cell_rules import CellOptions
from normcli.cli.context import CommandContext
from normcli.cli.options.groups import Group
from normcli.formats.reading import Reading
from normcli.option_syntax import parse_cell_options
from normcli.runtime.process_setup import limit_library_threads


def create_option(*flags: str, metavar: str | None = None, help: str, **kwargs: Any) -> OptionInfo:
    """Create a Typer option with its default hidden, so that `help` can describe it in prose."""
    return Option(*flags, metavar=metavar, help=help, show_default=False, **kwargs)


OptionalStrings = list[str] | None
ParamsFile = Annotated[
    str, Argument(metavar="PARAMS", help="The params file from fit, or - for standard input.")
]
Inputs = Annotated[
    OptionalStrings,
    Argument(
        metavar="INPUT",
        help="CSV or Parquet files, directories or URLs. Default: standard input.",
        show_default=False,
    ),
]
Columns = Annotated[
    OptionalStrings,
    create_option(
        "-c",
        "--columns",
        metavar="COLS",
        help="Only these columns: names or globs, comma-separated or repeated.",
    ),
]
Exclude = Annotated[
    OptionalStrings, create_option("-x", "--exclude", metavar="COLS", help="Exclude these columns.")
]
Na = Annotated[
    OptionalStrings,
    create_option(
        "--na", metavar="[COLS=]TOKEN", help="Also treat this token or number as missing."
    ),
]
NotNa = Annotated[
    OptionalStrings,
    create_option(
        "--not-na", metavar="[COLS=]VALUE", help="Treat this number as data, not as a no-data code."
    ),
]
Suffix = Annotated[
    OptionalStrings,
    create_option(
        "--suffix",
        metavar="[COLS=]TEXT[:FACTOR]",
        help="CSV: read numbers that end in this text, such as km or K:1e3.",
    ),
]
NormColumn = Annotated[
    str | None,
    create_option(
        "--norm-column",
        metavar="NAME",
        help="unit: the column that stores each row's norm, for invert.",
    ),
]
Unseen = Annotated[
    Literal["error", "global"],
    create_option(
        "--unseen",
        help="For a group that fit did not see: fail (the default), or use the overall fit.",
    ),
]
ConfigFile = Annotated[
    str | None,
    create_option("--config", metavar="FILE", help="A TOML file of options, which flags override."),
]
Quiet = Annotated[bool, create_option("-q", "--quiet", help="Print errors only.")]


def _parse_cell_flags(na: Na = None, not_na: NotNa = None, suffix: Suffix = None) -> CellOptions:
    return parse_cell_options(na, not_na, suffix)


def _parse_reading_flags(
    delimiter: Annotated[
        str | None,
        create_option(
            "--delimiter", metavar="CHAR", help="CSV: the delimiter: a character, tab or space."
        ),
    ] = None,
    header: Annotated[
        bool | None,
        create_option("--header/--no-header", help="CSV: whether the first row is a header."),
    ] = None,
    header_line: Annotated[
        int | None,
        create_option(
            "--header-line", metavar="N", min=1, help="CSV: the line number of the header."
        ),
    ] = None,
    decimal_mark: Annotated[
        str | None, create_option("--decimal-mark", metavar=".|,", help="CSV: the decimal mark.")
    ] = None,
    skip_rows: Annotated[
        int,
        create_option(
            "--skip-rows",
            metavar="N",
            min=0,
            help="CSV: the first N rows, after the header if there is one, are not data.",
        ),
    ] = 0,
    skip_footer: Annotated[
        int | None,
        create_option(
            "--skip-footer", metavar="N", min=0, help="CSV: the last N rows are not data."
        ),
    ] = None,
    encoding: Annotated[
        str | None,
        create_option("--encoding", metavar="NAME", help="CSV: the encoding, such as utf-16."),
    ] = None,
) -> Reading:
    delimiter = {"tab": "\t", r"\t": "\t", "space": " "}.get(delimiter or "", delimiter)
    return Reading(delimiter, header, header_line, decimal_mark, skip_rows, skip_footer, encoding)


def _create_context(
    threads: Annotated[
        int | None,
        create_option(
            "-j",
            "--threads",
            metavar="N",
            min=1,
            max=1024,
            help="The thread count. Default: the number of usable cores.",
        ),
    ] = None,
    scheduler: Annotated[
        str | None,
        create_option(
            "--scheduler", metavar="ADDRESS", help="Distribute the files over this Dask cluster."
        ),
    ] = None,
    quiet: Quiet = False,
) -> CommandContext:
    if threads:
        limit_library_threads(threads)
    return CommandContext(threads, scheduler, quiet)


CellFlags = Annotated[CellOptions, Group(_parse_cell_flags)]
ReadingFlags = Annotated[Reading, Group(_parse_reading_flags)]
ContextFlags = Annotated[CommandContext, Group(_create_context)]

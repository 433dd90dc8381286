"""The options of the commands that fit."""

from typing import Annotated, NamedTuple

from normcli.cli.options.common import (
    Columns,
    ConfigFile,
    Exclude,
    Na,
    NormColumn,
    NotNa,
    OptionalStrings,
    Suffix,
    create_option,
)
from normcli.cli.options.groups import Group
from normcli.cli.options.methods import MethodFlags
from normcli.config import Config, load_config
from normcli.fit_keywords import build_fit_options
from normcli.fitting.options import FitOptions
from normcli.methods.registry import METHODS

Methods = Annotated[
    OptionalStrings,
    create_option(
        "-m",
        "--method",
        metavar="[COLS=]METHOD",
        help=f"One of {', '.join(METHODS)}. Default: zscore.",
    ),
]
Target = Annotated[
    OptionalStrings,
    create_option(
        "--target", metavar="COLS", help="The columns to predict, which apply does not require."
    ),
]
Where = Annotated[
    OptionalStrings,
    create_option(
        "--where",
        metavar="'COL OP VALUE'",
        help="Fit only the rows that match. OP is =, !=, <, <=, > or >=. Repeats mean 'and'.",
    ),
]


class FitArguments(NamedTuple):
    options: FitOptions
    config: Config


def _collect_step_flags(
    fill: Annotated[
        OptionalStrings,
        create_option(
            "--fill",
            metavar="[COLS=]VALUE",
            help="Make apply fill missing cells with the mean, the median or a number.",
        ),
    ] = None,
    missing_indicator: Annotated[
        bool | None,
        create_option(
            "--missing-indicator/--no-missing-indicator",
            help="Make apply append a 0/1 column NAME_missing for each filled column with gaps.",
        ),
    ] = None,
    clip: Annotated[
        bool | None,
        create_option(
            "--clip/--no-clip", help="Make apply clamp the features to the fitted range."
        ),
    ] = None,
    winsorize: Annotated[
        tuple[float, float] | None,
        create_option(
            "--winsorize",
            metavar="LO HI",
            help="Clamp the features at these percentiles, before the fit and in apply.",
        ),
    ] = None,
    weights: Annotated[
        str | None,
        create_option("--weights", metavar="COL", help="Weight each row by this column."),
    ] = None,
    where: Where = None,
    map: Annotated[
        OptionalStrings,
        create_option(
            "--map",
            metavar="COLS=FITTED",
            help="Give these columns, such as lags, a fitted column's parameters.",
        ),
    ] = None,
) -> dict[str, object]:
    return locals()


def _build_fit_arguments(
    *,
    method: Methods = None,
    columns: Columns = None,
    exclude: Exclude = None,
    target: Target = None,
    na: Na = None,
    not_na: NotNa = None,
    suffix: Suffix = None,
    by: Annotated[
        OptionalStrings,
        create_option("--by", metavar="COLS", help="Fit each group of these keys separately."),
    ] = None,
    shared: Annotated[
        bool | None,
        create_option(
            "--shared/--no-shared", help="Share one fit among the columns that use the same method."
        ),
    ] = None,
    method_options: MethodFlags,
    norm_column: NormColumn = None,
    step_flags: Annotated[dict[str, object], Group(_collect_step_flags)],
    config_path: ConfigFile = None,
) -> FitArguments:
    """The parameters have the names of the keywords of `normcli.fit`."""
    keywords = {**locals(), **method_options, **step_flags}
    config = load_config(config_path)
    return FitArguments(build_fit_options(keywords, config), config)


FitFlags = Annotated[FitArguments, Group(_build_fit_arguments)]

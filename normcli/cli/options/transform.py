"""The options of the commands that apply a fit, forward or inverse."""

from dataclasses import dataclass
from typing import Annotated, Literal

from normcli.cli.options.common import (
    CellFlags,
    Columns,
    Exclude,
    NormColumn,
    OptionalStrings,
    Unseen,
    create_option,
)
from normcli.cli.options.groups import Group
from normcli.formats.registry import FORMATS
from normcli.option_syntax import parse_mappings
from normcli.params.model import FittedParams
from normcli.transform.dataset_writer import Destination
from normcli.transform.options import TransformOptions

Maps = Annotated[
    OptionalStrings,
    create_option(
        "--map", metavar="COLS=FITTED", help="Use a fitted column's parameters for these columns."
    ),
]
Clip = Annotated[
    bool | None,
    create_option(
        "--clip/--no-clip",
        help="Clamp all values to the fitted range, or none. Default: as fit stored it.",
    ),
]
Force = Annotated[
    bool,
    create_option("--force", help="Continue even if the input seems to be transformed already."),
]
Decimals = Annotated[
    int | None, create_option("--decimals", metavar="N", help="Round the results to N decimals.")
]
Dtype = Annotated[
    Literal["float32", "float64"] | None,
    create_option("--dtype", help="The type of the changed Parquet columns."),
]


@dataclass(frozen=True, kw_only=True)
class TransformFlagValues:
    """The flags that apply, invert and show share. Parsing --map needs the fitted names."""

    columns: Columns = None
    exclude: Exclude = None
    maps: Maps = None
    cells: CellFlags
    clip: Clip = None
    decimals: Decimals = None
    unseen: Unseen = "error"
    norm_column: NormColumn = None
    force: Force = False

    def build_options(self, params: FittedParams) -> TransformOptions:
        return TransformOptions(
            columns=self.columns or (),
            exclude=self.exclude or (),
            mappings=parse_mappings(self.maps, params.columns),
            cells=self.cells,
            clip=self.clip,
            decimals=self.decimals,
            unseen=self.unseen,
            norm_column=self.norm_column,
            force=self.force,
        )


def _build_destination(
    output: Annotated[
        str,
        create_option(
            "-o",
            "--output",
            metavar="PATH",
            help="A file, or a directory for several inputs. Default: standard output.",
        ),
    ] = "-",
    format_name: Annotated[
        Literal[*FORMATS] | None,  # type: ignore[valid-type]
        create_option(
            "--format",
            help="Default: inferred from the output's extension, else the input's format.",
        ),
    ] = None,
    overwrite: Annotated[
        bool, create_option("--overwrite", help="Replace an output directory that contains tables.")
    ] = False,
) -> Destination:
    return Destination(output, format_name, overwrite=overwrite)


TransformFlags = Annotated[TransformFlagValues, Group(TransformFlagValues)]
OutputFlags = Annotated[Destination, Group(_build_destination)]

"""`normcli invert`"""

from dataclasses import replace
from typing import Annotated, Literal

from normcli.cli.context import load_params
from normcli.cli.options.common import ContextFlags, Inputs, ParamsFile, ReadingFlags, create_option
from normcli.cli.options.transform import OutputFlags, TransformFlags
from normcli.cli.transform_runner import resolve_destination, run_transform
from normcli.errors import UsageError
from normcli.formats.registry import ReaderFactory
from normcli.scan.dataset import build_sniffer_hints, discover_sources


def invert(
    *,
    params_location: ParamsFile,
    inputs: Inputs = None,
    destination: OutputFlags,
    transform_flags: TransformFlags,
    as_column: Annotated[
        str | None,
        create_option(
            "--as",
            metavar="COL",
            help="Read one number per line, with no header, as this fitted column.",
        ),
    ] = None,
    spread: Annotated[
        bool,
        create_option(
            "--spread", help="The values are deviations or errors: scale them, do not shift them."
        ),
    ] = False,
    dtype: Annotated[
        Literal["float32", "float64", "fitted"] | None,
        create_option(
            "--dtype",
            help="The type of the changed Parquet columns; fitted rounds to the original types.",
        ),
    ] = None,
    reading: ReadingFlags,
    context: ContextFlags,
) -> None:
    """Turn normalized data, or predictions, back into real units.

    Data is restored as it was written. Predictions are not rounded.

    \b
    Example:
      normcli invert params.json scores.csv --map p10,p50,p90=sales -o forecast.csv
    """
    if as_column is not None:
        if (
            transform_flags.maps
            or transform_flags.columns
            or transform_flags.exclude
            or reading.header
        ):
            raise UsageError(
                "--as reads one number a line, so it cannot be combined with --map, -c, -x or "
                "--header."
            )
        reading = replace(reading, header=False)
    params, sources = load_params(params_location, inputs), discover_sources(inputs)
    destination = resolve_destination(destination, inputs or (), sources, params_location)
    options = replace(
        transform_flags.build_options(params),
        is_inverse=True,
        as_column=as_column,
        spread=spread,
        dtype=dtype,
    )
    factory = ReaderFactory(reading, build_sniffer_hints(params, is_normalized=True))
    context.print_summary(*run_transform(params, options, sources, factory, destination, context))

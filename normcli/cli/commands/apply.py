"""`normcli apply`"""

from dataclasses import replace

from normcli.cli.context import load_params
from normcli.cli.options.common import ContextFlags, Inputs, ParamsFile, ReadingFlags
from normcli.cli.options.transform import Dtype, OutputFlags, TransformFlags
from normcli.cli.transform_runner import resolve_destination, run_transform
from normcli.formats.registry import ReaderFactory
from normcli.scan.dataset import build_sniffer_hints, discover_sources


def apply(
    *,
    params_location: ParamsFile,
    inputs: Inputs = None,
    destination: OutputFlags,
    transform_flags: TransformFlags,
    dtype: Dtype = None,
    reading: ReadingFlags,
    context: ContextFlags,
) -> None:
    """Normalize a table with fitted parameters.

    Only the numbers of the fitted columns change. All of them are required, except targets.

    \b
    Example:
      normcli apply params.json test.csv -o test.norm.parquet
    """
    params, sources = load_params(params_location, inputs), discover_sources(inputs)
    destination = resolve_destination(destination, inputs or (), sources, params_location)
    factory = ReaderFactory(reading, build_sniffer_hints(params))
    context.print_summary(
        *run_transform(
            params,
            replace(transform_flags.build_options(params), dtype=dtype),
            sources,
            factory,
            destination,
            context,
        )
    )

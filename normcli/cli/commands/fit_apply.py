"""`normcli fit-apply`"""

import contextlib
from typing import Annotated

from normcli.cli.commands.fit import configure_input, describe_fit, reject_unsafe_params_output
from normcli.cli.options.common import ContextFlags, Inputs, ReadingFlags, Unseen, create_option
from normcli.cli.options.fit import FitFlags
from normcli.cli.options.transform import Decimals, Dtype, OutputFlags
from normcli.cli.transform_runner import resolve_destination, run_transform
from normcli.errors import UsageError
from normcli.fitting.pipeline import fit_dataset
from normcli.params.json_writer import to_json
from normcli.scan.dataset import discover_sources
from normcli.storage.atomic_file import open_sink
from normcli.storage.discovery import STANDARD_STREAM, spool_pipes
from normcli.transform.options import TransformOptions


def fit_apply(
    *,
    inputs: Inputs = None,
    destination: OutputFlags,
    save: Annotated[
        str | None,
        create_option("--save", metavar="PARAMS", help="Save the params, for apply and invert."),
    ] = None,
    fit_arguments: FitFlags,
    decimals: Decimals = None,
    dtype: Dtype = None,
    unseen: Unseen = "error",
    reading: ReadingFlags,
    context: ContextFlags,
) -> None:
    """Fit a table and normalize it, in one step.

    \b
    Example:
      zcat train.csv.gz | normcli fit-apply -m robust --save params.json > train.norm.csv
    """
    if save == destination.location == STANDARD_STREAM:
        raise UsageError("--save and the table cannot both go to standard output. Pass -o FILE.")
    transform_options = TransformOptions(decimals=decimals, dtype=dtype, unseen=unseen, force=True)
    sources = discover_sources(inputs)
    destination = resolve_destination(destination, inputs or (), sources, save)
    if save:
        reject_unsafe_params_output(save, "--save", sources)
    factory = configure_input(
        fit_arguments, reading, context, {"-o": destination.location, "--save": save}
    )
    # The params file is committed last, so that it never describes a table that was not written.
    with open_sink(save) if save else contextlib.nullcontext() as sink:
        sources = spool_pipes(sources)
        with context.open_dataset(
            sources, factory, "Fitting", [save, destination.location]
        ) as dataset:
            result = fit_dataset(dataset, fit_arguments.options)
        if sink:
            sink.write(sink.compress(to_json(result.params)))
        summary = run_transform(
            result.params, transform_options, sources, factory, destination, context
        )
    context.print_summary(*describe_fit(result), summary.transformed, summary.notes)

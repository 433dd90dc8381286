"""Time normcli against its peers on generated tables, and check that their results agree."""

import argparse
import json
import sys
import tempfile
from dataclasses import asdict, replace
from fnmatch import fnmatch
from pathlib import Path

from . import report
from .cells import PEERS, Cell, get_cells
from .runner import Runner
from .tables import SIZES, TableCache


def parse_arguments(argv: list[str] | None) -> tuple[argparse.Namespace, list[Cell]]:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add_argument = parser.add_argument
    list_options = {"nargs": "+", "action": "extend"}
    add_argument(
        "--only", **list_options, metavar="GLOB", help="cells to run, such as 'main/csv/*/1gb'"
    )
    add_argument(
        "--size",
        **list_options,
        choices=SIZES,
        help="run at these sizes, not at each cell's defaults",
    )
    add_argument(
        "--seed", type=int, default=0, help="random seed for the tables' shapes and values"
    )
    add_argument(
        "--repeats", type=int, help="runs of every job (default: 1 to 11, by its duration)"
    )
    add_argument("--peers", default=",".join(PEERS), help="default: %(default)s")
    add_argument("--data", type=Path, default=Path("build/bench"), help="the table cache directory")
    add_argument("--json", type=Path, metavar="FILE", help="also save every measurement")
    add_argument("--list", action="store_true", help="list the cells and exit")
    args = parser.parse_args(argv)

    peers = {"normcli", *filter(None, args.peers.split(","))}
    if unknown := peers - {"normcli", *PEERS}:
        parser.error(f"no such peer: {', '.join(sorted(unknown))}")
    selected_cells = [
        replace(cell, rivals={name: job for name, job in cell.rivals.items() if job.tool in peers})
        for cell in get_cells(args.size)
        if any(
            fnmatch(cell.name, glob) or fnmatch(cell.name, f"{glob}/*")
            for glob in args.only or ["*"]
        )
    ]
    if not selected_cells:
        parser.error("no cell matches; --list names them")
    return args, selected_cells


def main(argv: list[str] | None = None) -> int:
    args, selected_cells = parse_arguments(argv)
    if args.list:
        print(*(cell.name for cell in selected_cells), sep="\n")
        return 0
    args.data.mkdir(parents=True, exist_ok=True)
    results = []
    with tempfile.TemporaryDirectory(dir=args.data.resolve()) as temp_directory:
        runner = Runner(
            TableCache(args.data.resolve(), args.seed), Path(temp_directory), args.repeats
        )
        for cell in selected_cells:
            results.append(runner.measure_cell(cell))
            print(report.format_result_line(results[-1]), flush=True)
    print("\n" + report.format_markdown(results, args.seed))
    if args.json:
        document = report.describe_machine() | {
            "seed": args.seed,
            "results": [asdict(result) for result in results],
        }
        args.json.write_text(json.dumps(document, indent=2) + "\n")
    return 1 if any(result.error for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())

"""Builds the Typer application, and maps every exception to a message and an exit status."""

import contextlib
import importlib
import os
import sys
from collections.abc import Iterable
from typing import Annotated

import typer

from normcli.cli.fast_parsing import FastPathCommand, FastPathGroup
from normcli.cli.options.groups import expand_groups
from normcli.errors import NormcliError, UsageError
from normcli.messages import escape_text
from normcli.version import __version__

COMMANDS = ("fit", "apply", "invert", "fit-apply", "suggest", "show", "check", "demo-net")
EXIT_FAILURE, EXIT_USAGE, EXIT_BROKEN_PIPE = 1, 2, 141


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"normcli {__version__}")
        raise typer.Exit


def _handle_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Show the version and exit.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Normalize tables for machine learning, and turn predictions back into real units.

    \b
    Example:
      normcli fit train.csv --target price -o params.json
      normcli apply params.json test.csv | ./predict |
        normcli invert params.json --map pred=price > predictions.csv
    """


def build_app(commands: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        cls=FastPathGroup,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_handle_global_options)
    for command in commands:
        name = command.replace("-", "_")
        app.command(command, cls=FastPathCommand)(
            expand_groups(getattr(importlib.import_module(f"normcli.cli.commands.{name}"), name))
        )
    return app


def run_command(arguments: list[str]) -> int:
    """Run the command line `arguments`, without the program name, and return the exit status."""
    # Importing and registering a command takes time, so only the requested one is loaded.
    requested = arguments[:1] if arguments and arguments[0] in COMMANDS else []
    prefix = " ".join(["normcli", *requested])
    try:
        status = build_app(requested or COMMANDS)(
            arguments, prog_name="normcli", standalone_mode=False
        )
        if sys.stdout:
            sys.stdout.flush()
        return status or 0
    except BrokenPipeError:
        return EXIT_BROKEN_PIPE
    except (
        SystemExit
    ) as system_exit:  # Typer exits by itself after completion, and on a closed pipe
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        return (
            EXIT_BROKEN_PIPE
            if isinstance(system_exit.__context__, BrokenPipeError)
            else int(system_exit.code or 0)
        )
    except typer.TyperException as error:
        message = error.format_message()
        if arguments:
            message = f"{prefix}: {_end_sentence(escape_text(message, 400))} See {prefix} --help."
        return _report_error(message, EXIT_USAGE)
    except NormcliError as error:
        return _report_error(
            f"{prefix}: {error}", EXIT_USAGE if isinstance(error, UsageError) else EXIT_FAILURE
        )
    except OSError as error:
        location = (
            f"{escape_text(os.fsdecode(error.filename), 400)}: "
            if isinstance(error.filename, str | os.PathLike)
            else ""
        )
        return _report_error(f"{prefix}: {location}{error.strerror or error}.", EXIT_FAILURE)
    except MemoryError:
        return _report_error(
            f"{prefix}: out of memory. Fewer threads (-j 1) use less memory.", EXIT_FAILURE
        )
    except Exception as error:
        if os.environ.get("NORMCLI_DEBUG"):
            raise
        description = escape_text(f"{type(error).__name__}: {error}", 400)
        return _report_error(
            f"{prefix}: internal error ({description}). NORMCLI_DEBUG=1 prints the traceback.",
            EXIT_FAILURE,
        )


def _end_sentence(text: str) -> str:
    return text if text.endswith((".", "?", "?)")) else f"{text}."


def _report_error(message: str, status: int) -> int:
    with contextlib.suppress(OSError):
        if sys.stderr:
            print(message, file=sys.stderr, flush=True)
    return status

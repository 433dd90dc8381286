"""The entry point of the `normcli` process."""

import os
import sys
from typing import NoReturn

from normcli.runtime.process_setup import configure_process
from normcli.runtime.signals import SignalInterrupt


def main() -> NoReturn:
    try:
        configure_process()
        from normcli.cli.app import run_command

        status = run_command(sys.argv[1:])
    except SignalInterrupt as interrupt:
        status = interrupt.status
    # Everything is flushed and cleaned up. A normal exit would spend time on tearing down
    # modules, and could wait for a thread that is blocked on a stalled pipe.
    os._exit(status)


if __name__ == "__main__":
    main()

"""Running a command, and turning an expected failure into one line and an exit status."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from situ_agent.cli.arguments import parser
from situ_agent.cli.loading import loading_libraries
from situ_agent.errors import SituError

_INTERRUPTED = 130


def run(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    try:
        # Each command is a module with `run`, so that only the one that is used is loaded.
        with loading_libraries():
            command = import_module(f"{__package__}.{options.command}")
        return int(command.run(options))
    except (SituError, OSError) as error:
        from situ_agent.cli.output import printable

        print(f"situ: {printable(' '.join(str(error).split()))}", file=sys.stderr)
        return 1


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        sys.exit(run())
    except KeyboardInterrupt:
        print("situ: interrupted", file=sys.stderr, flush=True)
        # A normal exit would wait for the thread that is loading or running a model.
        os._exit(_INTERRUPTED)
    finally:
        gc.freeze()  # Spares the exit a last scan of every object.

"""Parse the command line, run the command, and turn its errors into a message and an exit status."""

import argparse
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from cnvscale.cli import call, demo, genotype, plot, status
from cnvscale.cli.terminal import printable
from cnvscale.errors import CnvscaleError, SamplesFailedError
from cnvscale.version import VERSION

COMMANDS = {"call": call, "demo": demo, "plot": plot, "genotype": genotype, "status": status}
FAILED, USAGE, SOME_FAILED, INTERRUPTED = 1, 2, 3, 130


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """argparse repeats what it was given, which may be a signed URL."""
        from cnvscale.storage import redacted

        self.exit(USAGE, f"{self.prog}: error: {redacted(message)}; see `{self.prog} --help`\n")


def parser() -> argparse.ArgumentParser:
    top = Parser(prog="cnvscale", description="Find copy-number variants in whole-genome short-read alignments.")
    top.add_argument("--version", action="version", version=f"cnvscale {VERSION}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        )
    return top


def main(arguments: Sequence[str] | None = None, **given: Any) -> int:
    """`given` is for launchers, whose Dask client no command line can name."""
    options = vars(parser().parse_args(arguments)) | given
    try:
        COMMANDS[options.pop("command")].run(**options)
    except CnvscaleError as error:
        for line in str(error).splitlines():
            print(f"cnvscale: error: {printable(line)}", file=sys.stderr)
        return SOME_FAILED if isinstance(error, SamplesFailedError) else FAILED
    except KeyboardInterrupt:
        print("cnvscale: interrupted; run the same command again to go on", file=sys.stderr)
        return INTERRUPTED
    except MemoryError:
        print("cnvscale: error: out of memory; allow more, or use fewer --workers", file=sys.stderr)
        return FAILED
    return 0


def run() -> NoReturn:
    # Dask runs the tasks side by side; the libraries' own threads would only compete with it.
    for variable in "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS":
        os.environ.setdefault(variable, "1")
    # Loading the libraries makes a million objects that all live to the end; searching them for cycles is wasted.
    gc.set_threshold(100_000, 20, 100)
    # Libraries log their retries with tracebacks and whole URLs. What matters reaches the user as our own message.
    logging.getLogger().addHandler(logging.NullHandler())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name need not fit the locale
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        code = main()
        sys.stdout.flush()
    except BrokenPipeError:
        code = 0  # the reader, such as head, has seen enough
    logging.shutdown()
    sys.stderr.flush()
    # All is written and closed. Unloading the libraries would take a tenth of a small run.
    os._exit(code)

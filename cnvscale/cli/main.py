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

from cnvscale import machine
from cnvscale.cli import call, demo, genotype, plot, remove, status
from cnvscale.cli.terminal import printable_lines
from cnvscale.errors import CnvscaleError, SamplesFailedError, UnexpectedError, explained, redacted
from cnvscale.version import VERSION

COMMANDS = {"call": call, "demo": demo, "plot": plot, "genotype": genotype, "status": status, "remove": remove}
FAILED, USAGE, SOME_FAILED, INTERRUPTED = 1, 2, 3, 130


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """argparse repeats what it was given, which may be a signed URL."""
        self.exit(USAGE, f"{self.prog}: error: {redacted(message)}; see `{self.prog} --help`\n")


def parse(arguments: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command and its options, which may stand between its other arguments."""
    top = Parser(prog="cnvscale", description="Find copy-number variants in whole-genome short-read alignments.")
    top.add_argument("--version", action="version", version=f"cnvscale {VERSION}")
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        module.add_arguments(command)
        command.add_argument("--debug", action="store_true", default=False, help="show the traceback of any fault")
        if list(arguments[:1]) == [name]:
            return name, vars(command.parse_intermixed_args(arguments[1:]))
    top.parse_args(arguments)
    top.error("the command must come first")


def main(arguments: Sequence[str], **given: Any) -> int:
    """`given` is for launchers, whose Dask client no command line can name."""
    command, options = parse(arguments)
    options |= given
    is_debugging = options.pop("debug")
    logging.getLogger("cnvscale").setLevel(logging.DEBUG if is_debugging else logging.NOTSET)
    try:
        COMMANDS[command].run(**options)
    except KeyboardInterrupt:
        print("cnvscale: interrupted; run the same command again to go on", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        raise
    except Exception as raised:
        machine.exit_if_out_of_address_space(FAILED)
        error = explained(raised)
        if is_debugging and isinstance(error, UnexpectedError):
            print(printable_lines(error.traceback), file=sys.stderr)
        for line in printable_lines(str(error)).splitlines():
            print(f"cnvscale: error: {line}", file=sys.stderr)
        return SOME_FAILED if isinstance(error, SamplesFailedError) else FAILED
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
        if sys.argv[1:2] in (["call"], ["demo"], ["remove"]):
            machine.check_address_space()  # before the libraries load, as some hang when they cannot
        machine.guard_address_space(FAILED)
        machine.keep_freed_memory()
        code = main(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        code = 0  # the reader, such as head, has seen enough
    except CnvscaleError as error:
        print(f"cnvscale: error: {error}", file=sys.stderr)
        code = FAILED
    logging.shutdown()
    sys.stderr.flush()
    # All is written and closed. Unloading the libraries would take a tenth of a small run.
    os._exit(code)

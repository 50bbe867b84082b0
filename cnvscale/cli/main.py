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


def parse(arguments: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command and its options, which may stand between its other arguments."""
    top = Parser(prog="cnvscale", description="Find copy-number variants in whole-genome short-read alignments.")
    top.add_argument("--version", action="version", version=f"cnvscale {VERSION}")
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        module.add_arguments(command)
        if list(arguments[:1]) == [name]:
            return name, vars(command.parse_intermixed_args(arguments[1:]))
    top.parse_args(arguments)
    top.error("the command must come first")


def main(arguments: Sequence[str], **given: Any) -> int:
    """`given` is for launchers, whose Dask client no command line can name."""
    command, options = parse(arguments)
    options |= given
    try:
        COMMANDS[command].run(**options)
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
        if sys.argv[1:2] in (["call"], ["demo"]):
            machine.check_address_space()  # before the libraries load, as some hang when they cannot
        machine.guard_address_space(FAILED)
        code = main(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        code = 0  # the reader, such as head, has seen enough
    except CnvscaleError as error:
        print(f"cnvscale: error: {error}", file=sys.stderr)
        code = FAILED
    except Exception:
        machine.exit_if_out_of_address_space(FAILED)
        raise
    logging.shutdown()
    sys.stderr.flush()
    # All is written and closed. Unloading the libraries would take a tenth of a small run.
    os._exit(code)

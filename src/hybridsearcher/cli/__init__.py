"""The `hybridsearcher` command.

Each command is a module of this package with `add_arguments(parser)` and `run(args) -> exit code`. Only the module
of the command that was typed is imported, which keeps start-up short. `arguments` and `output` hold what they share.
"""

from __future__ import annotations

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from hybridsearcher.cli.output import print_error
from hybridsearcher.errors import HybridSearchError, InvalidInputError

COMMANDS = {
    "demo": "Show the text leg, the vector leg and their fusion on a built-in sample",
    "load": "Load JSON Lines, JSON, CSV or Parquet, creating the index if it is missing",
    "update": "Change some fields of stored documents, from a file",
    "replace": "Make the documents that pass a filter exactly those in a file",
    "add-fields": "Add optional fields to an index in place",
    "search": "Search an index",
    "analyze": "Show the terms that an index makes of a text",
    "info": "Show an index's engine, schema and size",
    "optimize": "Merge an index's segments, so that searches are faster",
    "upgrade": "Bring an index that an older release made to the current format",
    "eval": "Measure each leg and the fusion against relevance judgements",
    "tune": "Find the fusion settings that score best on relevance judgements",
    "verify": "Check that the engine's native fusion equals local fusion",
    "fuse": "Fuse TREC run files",
    "copy": "Copy an index to another engine",
    "compare": "Compare the results of two indexes",
}
_ERROR = 2
# What a shell reports for a program that SIGINT or SIGPIPE ended.
_INTERRUPTED, _READER_LEFT = 130, 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InvalidInputError(f"{message}. See: {self.prog} --help")


def program() -> int:
    """`main` as a process of its own, where being told to stop cleans up as Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return main()


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. Exit 0 is success, 1 a check that did not pass, and 2 an error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For terminals that cannot show every letter.
    try:
        code = _run(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
        return _READER_LEFT
    except KeyboardInterrupt as error:
        print_error(_with_notes("Interrupted.", error))
        return _INTERRUPTED
    except Exception as error:
        if os.environ.get("HYBRIDSEARCHER_DEBUG"):
            raise
        if isinstance(error, HybridSearchError | OSError):
            print_error(_with_notes(str(error), error))
        else:
            print_error(f"unexpected {type(error).__name__}: {error}. Set HYBRIDSEARCHER_DEBUG=1 for the traceback.")
        return _ERROR
    return code


def _with_notes(message: str, error: BaseException) -> str:
    return " ".join([message, *getattr(error, "__notes__", ())])


def _run(argv: list[str]) -> int:
    if argv[:1] == ["add_fields"]:  # As the library spells it.
        argv[0] = "add-fields"
    if not argv or argv[0] not in COMMANDS:
        return _overview(argv)
    name, *arguments = _joined(argv)
    command = import_module(f"{__name__}.{name.replace('-', '_')}")
    parser = _Parser(prog=f"hybridsearcher {name}", description=f"{COMMANDS[name]}.", allow_abbrev=False)
    command.add_arguments(parser)
    # Intermixed parsing lets options stand between an optional URL and what follows it, but it loses "--".
    parse = parser.parse_args if "--" in arguments else parser.parse_intermixed_args
    return int(command.run(parse(arguments)))


def _joined(argv: list[str]) -> list[str]:
    """argparse would take the value in `--sort -price` for an option."""
    joined: list[str] = []
    for argument in argv:
        if joined and joined[-1] in ("--sort", "--order") and not argument.startswith("--"):
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return joined


def _overview(argv: list[str]) -> int:
    from importlib.metadata import version

    parser = _Parser(
        prog="hybridsearcher",
        description="Hybrid search on an embedded index, OpenSearch, Elasticsearch, Milvus, PostgreSQL or Doris.",
        epilog="HYBRIDSEARCHER_URL stands in for a missing URL. Exit codes: 0 success, 1 a failed check, 2 an error.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('hybridsearcher')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    parser.parse_args(argv)
    parser.print_help(sys.stderr)
    return _ERROR

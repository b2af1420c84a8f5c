"""Results on stdout; progress, notes and errors on stderr. Whatever passes through here is text, never markup."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import orjson

if TYPE_CHECKING:
    from rich.console import Console

# Control characters, and the marks that reorder the text around them.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNSAFE_IN_JSON = re.compile(r"[\x7f-\x9f]")
_NUMBERS_A_LINE_EACH = re.compile(r"\[\n[-+.,e\d\s]+\]")
# A URL can reach a message by way of a usage error, or by being typed where a file was meant.
_SECRETS = re.compile(r"(?P<login>\w:/+[^\s:/@]*:)\S+(?=@)|(?P<option>\b(?:token|api_key|password)=)[^\s&'\"]+")
_FORMATTED_NUMBER = re.compile(r"[-+]?\d+\.\d+%?")
_LONGEST_ERROR = 1000
_SECONDS_A_LINE = 30
_PIPE_WIDTH = 160


class Marked(list[tuple[str, bool]]):
    """A table cell in pieces, each with whether it stands out: in bold on a terminal, and else between asterisks."""


def plain(value: object) -> str:
    """A value on one line, with anything that a terminal would obey spelt out."""
    text = re.sub(r"[\t\r\n]+", " ", str(value))
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3].rstrip() + "..."


def print_line(text: str = "") -> None:
    print(plain(text))


def print_note(text: str) -> None:
    print(plain(text), file=sys.stderr)


def print_error(message: str) -> None:
    masked = _SECRETS.sub(lambda match: f"{match['login'] or match['option']}***", message[: 10 * _LONGEST_ERROR])
    print_note(f"error: {shortened(masked, _LONGEST_ERROR)}")


def json_text(value: Any, *, indent: bool = False) -> str:
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS | orjson.OPT_UTC_Z
    text = orjson.dumps(value, default=str, option=options | (orjson.OPT_INDENT_2 if indent else 0)).decode()
    if indent:  # A vector reads better on one line than on hundreds.
        text = _NUMBERS_A_LINE_EACH.sub(lambda match: "".join(match[0].split()).replace(",", ", "), text)
    return _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def print_json(value: Any, *, indent: bool = False) -> None:
    """JSON is UTF-8 whatever the locale; it is indented for a person and on one line for a program."""
    text = f"{json_text(value, indent=indent or sys.stdout.isatty())}\n"
    if not hasattr(sys.stdout, "buffer"):  # A StringIO or a notebook takes only text.
        sys.stdout.write(text)
        return
    sys.stdout.flush()
    unwritten = memoryview(text.encode())
    while unwritten:  # Unbuffered, a pipe may take only a part.
        unwritten = unwritten[sys.stdout.buffer.write(unwritten) :]


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, title: str = "") -> None:
    """Numbers are set to the right, floats to four places, and `None` is a dash."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    def text(value: object) -> Text:
        if not isinstance(value, Marked):
            return Text(_cell(value))
        mark = "" if console.color_system else "**"
        return Text.assemble(
            *((f"{mark}{plain(part)}{mark}", "bold yellow") if on else plain(part) for part, on in value)
        )

    rows, console = list(rows), _console()
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, header in enumerate(headers):
        numeric = _is_numeric([row[position] for row in rows if row[position] is not None])
        table.add_column(Text(plain(header)), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(text, row))
    with console.capture() as drawn:  # Printed by us, so that a closed pipe is met in one place.
        if title:
            console.print(Text(plain(title), style="bold"))
        console.print(table)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))


def _is_numeric(column: Sequence[object]) -> bool:
    if any(type(value) in (int, float) for value in column):
        return True
    return bool(column) and all(_FORMATTED_NUMBER.fullmatch(str(value)) for value in column)


def _cell(value: object) -> str:
    return "-" if value is None else f"{value:.4f}" if isinstance(value, float) else plain(value)


def _console() -> Console:
    from rich.console import Console

    return Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)


@contextmanager
def progress_bar(description: str, *, rate: bool = False) -> Iterator[Callable[..., None]]:
    """Gives `update(done, total=1)`. The bar is drawn only on a terminal, and leaves nothing behind.

    With `rate`, it shows how many are done a second, and a log gets that and the time left in a line now and then.
    """
    if not sys.stderr.isatty():
        yield _logged_progress(description) if rate else lambda done, total=1: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[rate]}"),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(plain(description), total=None, rate="")

        def update(done: int, total: int = 1) -> None:
            speed = bar.tasks[0].speed if rate else None
            bar.update(task, completed=done, total=total, rate=f"{speed:,.0f} a second" if speed else "")

        yield update


def _logged_progress(description: str) -> Callable[[int, int], None]:
    last: tuple[float, int] | None = None

    def update(done: int, total: int) -> None:
        nonlocal last
        now = time.monotonic()
        then, before = last = last or (now, done)  # A resumed job starts with work that took it no time.
        if now - then >= _SECONDS_A_LINE and done > before:
            speed, last = (done - before) / (now - then), (now, done)
            left = timedelta(seconds=round((total - done) / speed))
            print_note(f"{description}: {done:,} of {total:,}, {speed:,.0f} a second, {left} left.")

    return update

"""Runs a page of the manual from top to bottom, in the current folder: python tests/manual.py PAGE

- A `python` block is run, and shares its names with the page's other blocks.
- In a `sh` or `console` block, each `hybridsearcher` command is run and must exit with 0. In a `console` block, the
  lines after a command must be among those that it prints.
- A block with `title="NAME"` is also saved as that file.
- A block right after `<!-- not run: the reason -->` is left out.
"""

import contextlib
import io
import re
import shlex
import sys
from pathlib import Path

BLOCK = re.compile(r'^(<!-- not run: [^\n]+ -->\n)?```(\w*)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def blocks(text):
    """The language, file name and code of each block that has something to run or to save."""
    return [
        (language, name, code)
        for skipped, language, name, code in BLOCK.findall(text)
        if not skipped and (name or language == "python" or commands(language, code))
    ]


def commands(language, code):
    """Each `hybridsearcher` command of a block, with the lines that it should print."""
    code = code.replace("\\\n", " ")
    if language == "console":
        entries = [entry.splitlines() for entry in re.split(r"^\$ ", code, flags=re.MULTILINE)[1:]]
    else:
        entries = [[line] for line in code.splitlines()]
    return [(line, shown) for line, *shown in entries if line.startswith("hybridsearcher ")]


def run_command(line, shown):
    from hybridsearcher.cli import main

    _, *arguments = shlex.split(line, comments=True)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = main(arguments)
    assert status == 0, f"{line}\nexited with {status}:\n{output.getvalue()}"
    printed = [row.split() for row in output.getvalue().splitlines()]
    for row in shown:
        assert row.split() in printed, f"{line}\ndid not print\n{row}\nbut\n{output.getvalue()}"


def run(text):
    names = {"__name__": "__main__"}
    for language, name, code in blocks(text):
        if name:
            Path(name).write_text(code, encoding="utf-8")
        if language == "python":
            try:
                exec(code, names)
            except Exception as error:
                error.add_note(f"In this block:\n{code}")
                raise
        for command in commands(language, code):
            run_command(*command)


if __name__ == "__main__":
    run(Path(sys.argv[1]).read_text(encoding="utf-8"))

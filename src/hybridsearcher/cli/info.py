"""`hybridsearcher info URL`"""

from __future__ import annotations

import argparse

from hybridsearcher.cli.arguments import add_index, open_index
from hybridsearcher.cli.output import print_json, print_line, print_table
from hybridsearcher.cli.schema_table import print_schema


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_index(parser)


def run(args: argparse.Namespace) -> int:
    with open_index(args) as index:
        description, count = index.describe(), index.count()
    if args.json:
        print_json({**description.to_dict(), "count": count})
        return 0
    title = f"{description.engine} {description.version}, {count:,} documents"
    print_schema(description.schema, title=title, notes=description.analyzers)
    print_line()
    alike: dict[tuple[str, str], list[str]] = {}
    for name, plan in description.fusions.items():
        alike.setdefault((plan.mode, plan.reason), []).append(name)
    rows = [["all" if len(alike) == 1 else ", ".join(names), *plan] for plan, names in alike.items()]
    print_table(["fusion", "runs", "why"], rows)
    print_line()
    print_line(f"Capabilities: {', '.join(sorted(description.capabilities))}")
    if description.lacks:
        print_line()
        print_table(["lacks", "why"], sorted(description.lacks.items()))
    for note in description.notes:
        print_line(f"Note: {note}")
    return 0

"""`hybridsearcher copy SOURCE TARGET`"""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Mapping
from itertools import islice
from typing import Any

from hybridsearcher import HybridSearcher, Schema
from hybridsearcher.batching import Progress
from hybridsearcher.cli.arguments import add_json, add_timeout, add_where, json_argument, where_of
from hybridsearcher.cli.output import print_json, print_line, print_table, progress_bar
from hybridsearcher.cli.schema_table import print_schema
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.migration import AuditReport, CopyReport, FollowReport, Migration, PreflightReport
from hybridsearcher.schema import Id

_ROWS_SHOWN = 10
_MODES_OF = {
    "checkpoint": ("copy", "audit"),
    "rejected": ("copy",),
    "follow": ("copy",),
    "workers": ("copy", "audit"),
    "max_rate": ("copy", "audit"),
    "part": ("copy", "audit"),
    "sample": ("check", "audit"),
    "delete_extra": ("audit",),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="the index to read: a folder or an engine's URL")
    parser.add_argument("target", metavar="TARGET", help="the index to write; it is created if it is missing")
    add_timeout(parser, "batch")
    add_json(parser)

    option = parser.add_argument_group("instead of copying").add_argument
    option("--check", action="store_true", help="list blockers and losses, and try every document; write nothing")
    option("--audit", action="store_true", help="find missing, extra and different documents")
    option("--repair", action="store_true", help="audit, and correct the target")
    option("--sample", type=int, metavar="N", help="check or compare the contents of only N documents")
    option("--delete-extra", action="store_true", help="let --repair destroy what may not be from the source")

    option = parser.add_argument_group("what to copy").add_argument
    add_where(option, "only the source's documents that pass this filter")
    option("--rename", type=_move, action="append", default=[], metavar="OLD=NEW", help="OLD= drops the field")
    option("--schema", metavar="JSON", help="the new index's schema as `info --json` prints it, or @FILE")
    option("--source-schema", metavar="JSON", help="in the same form, what the source cannot say, such as its lists")
    option("--engine-options", metavar="JSON", help="for creating the target, by engine name")
    option("--faithful", action=argparse.BooleanOptionalAction, help="keep an OpenSearch or Elasticsearch mapping")
    option("--chunks", metavar="FIELD", help="one document for each object of this nested field")
    option("--keyword", action="append", default=[], metavar="FIELD", help="also keep this text as FIELD_keyword")
    option("--merge", action="store_true", help="the target also holds other data, which is kept")
    option("--target-field", action="append", default=[], metavar="FIELD", help="the target's own: leave it alone")

    option = parser.add_argument_group("vectors").add_argument
    option("--reembed", type=_model, action="append", default=[], metavar="FIELD=MODEL", help="embed it afresh")
    option("--same-model", action="append", default=[], metavar="FIELD", help="one model makes it on both sides")

    option = parser.add_argument_group("catching up with other writers").add_argument
    option("--follow", action="store_true", help="after the copy, apply the source's changes since --checkpoint")
    option("--every", type=float, metavar="SECONDS", help="with --follow: do so again and again, until interrupted")
    option("--updated-field", metavar="FIELD", help="a time or number that every write raises")

    option = parser.add_argument_group("scale").add_argument
    option("--workers", type=int, metavar="N", help="threads that read and write at once (default: 1)")
    option("--max-rate", type=float, metavar="N", help="at most N documents a second")
    option("--part", type=_part, metavar="I/N", help="only one of N shares, counted from 0: 0/8 to 7/8 are eight")

    option = parser.add_argument_group("files").add_argument
    option("--checkpoint", metavar="FILE", help="record progress here, and resume from it")
    option("--rejected", metavar="FILE", help="for rejected documents (default: beside the checkpoint, or temporary)")


def _move(text: str) -> tuple[str, str | None]:
    old, equals, new = text.partition("=")
    if not old or not equals:
        raise argparse.ArgumentTypeError("write OLD=NEW, or OLD= to drop the field")
    return old, new or None


def _model(text: str) -> tuple[str, str]:
    path, _, model = text.partition("=")
    if not path or not model:
        raise argparse.ArgumentTypeError("write FIELD=MODEL, with a Hugging Face name or a folder")
    return path, model


def _part(text: str) -> tuple[int, int]:
    number, _, count = text.partition("/")
    if not (number.isdecimal() and count.isdecimal() and int(number) < int(count)):
        raise argparse.ArgumentTypeError("write I/N, counted from 0: eight parts are 0/8 to 7/8")
    return int(number), int(count)


def run(args: argparse.Namespace) -> int:
    mode = _mode(args)
    for option in ("rename", "reembed"):
        if len(dict(pairs := getattr(args, option))) < len(pairs):
            raise InvalidInputError(f"--{option} names one field twice.")
    schema, source_schema = _schema("--schema", args.schema), _schema("--source-schema", args.source_schema)
    with (
        HybridSearcher(args.source, schema=source_schema, timeout=args.timeout) as old,
        HybridSearcher(args.target, timeout=args.timeout) as new,
    ):
        move = Migration(
            old,
            new,
            schema=schema,
            rename=dict(args.rename),
            where=where_of(args),
            engine_options=json_argument("--engine-options", args.engine_options),
            reembed=dict(args.reembed),
            same_model=args.same_model,
            target_fields=args.target_field,
            updated_field=args.updated_field,
            chunks=args.chunks,
            keywords=args.keyword,
            faithful=args.faithful,
        )
        scale = {"workers": 1 if args.workers is None else args.workers, "max_rate": args.max_rate, "part": args.part}
        if args.follow:
            return _follow(move, args, scale)
        report: PreflightReport | CopyReport | AuditReport
        with progress_bar({"check": "Checking", "copy": "Copying", "audit": "Auditing"}[mode], rate=True) as progress:
            if mode == "check":
                report = move.preflight(merge=args.merge, sample=args.sample, progress=progress)
            elif mode == "copy":
                report = _copy(move, args, scale, progress)
            else:
                extra = True if args.delete_extra else False if args.merge else None
                report = move.audit(
                    args.sample, args.repair, delete_extra=extra, checkpoint=args.checkpoint, progress=progress, **scale
                )
    _print(report, args)
    return 0 if report.ok else 1


def _copy(move: Migration, args: argparse.Namespace, scale: dict[str, Any], progress: Progress) -> CopyReport:
    return move.copy(args.checkpoint, merge=args.merge, rejected_file=args.rejected, progress=progress, **scale)


def _follow(move: Migration, args: argparse.Namespace, scale: dict[str, Any]) -> int:
    if not move.is_copied(args.checkpoint, part=args.part):
        with progress_bar("Copying", rate=True) as progress:
            copied = _copy(move, args, scale, progress)
        if not args.json:
            _print_copy(copied)
    while True:
        report = move.follow(args.checkpoint, rejected_file=args.rejected, **scale)
        _print(report, args)
        if args.every is None:
            return 0 if report.ok else 1
        sys.stdout.flush()
        time.sleep(args.every)


def _print(report: PreflightReport | CopyReport | FollowReport | AuditReport, args: argparse.Namespace) -> None:
    if args.json:
        print_json(report.to_dict())
    elif isinstance(report, PreflightReport):
        _print_preflight(report)
    elif isinstance(report, CopyReport):
        _print_copy(report)
    elif isinstance(report, FollowReport):
        _print_follow(report)
    else:
        _print_audit(report)


def _schema(option: str, text: str | None) -> Schema | None:
    if text is None:
        return None
    data = json_argument(option, text)
    return Schema.from_dict(data.get("schema", data) if isinstance(data, dict) else data)


def _mode(args: argparse.Namespace) -> str:
    if args.check and (args.audit or args.repair):
        raise InvalidInputError("--check comes before a copy, and --audit or --repair after it. Give one of them.")
    mode = "check" if args.check else "audit" if args.audit or args.repair else "copy"
    for name, modes in _MODES_OF.items():
        value = getattr(args, name)
        if value is not None and value is not False and mode not in modes:
            wanted = " or ".join("a copy" if other == "copy" else f"--{other}" for other in modes)
            raise InvalidInputError(f"--{name.replace('_', '-')} goes with {wanted}.")
    if args.follow and args.checkpoint is None:
        raise InvalidInputError("--follow needs --checkpoint, which records how far the target has caught up.")
    if args.every is not None and not (args.follow and 0 <= args.every <= 86_400):
        raise InvalidInputError("--every goes with --follow, and is in seconds, from 0 to a day.")
    return mode


def _print_findings(**findings: list[str]) -> None:
    for label, messages in findings.items():
        for message in messages:
            print_line(f"{label}: {message}")


def _print_rejected(rejected: Mapping[Id, str], count: int) -> None:
    if rejected:
        rows = [(str(key), reason) for key, reason in islice(rejected.items(), _ROWS_SHOWN)]
        print_table(["id", "reason"], rows, title=f"Rejected ({len(rows)} of {count:,})")


def _print_preflight(report: PreflightReport) -> None:
    if report.schema is not None:
        print_schema(report.schema, title="The target's schema", notes={})
    _print_findings(blocker=report.blockers, loss=report.losses, note=report.notes)
    _print_rejected(report.rejected, report.rejected_count)
    verdict = "Ready to copy" if report.ok else "The copy is blocked" if report.blockers else "Not everything fits"
    print_line(f"{verdict}: checked {report.checked:,} of {report.documents:,} documents. Nothing was written.")


def _print_copy(report: CopyReport) -> None:
    _print_findings(loss=report.losses, note=report.notes)
    _print_rejected(report.rejected, report.rejected_count)
    rate = report.written / max(report.seconds, 1e-3)
    timing = "counting earlier runs" if report.resumed else f"in {report.seconds:.1f} s ({rate:,.0f} a second)"
    print_line(f"Copied {report.written:,} documents {timing}.")
    if not report.ok:
        print_line(f"The copy is incomplete: {report.rejected_count:,} rejected, listed in {report.rejected_file}")


def _print_follow(report: FollowReport) -> None:
    _print_findings(note=report.notes)
    _print_rejected(report.rejected, report.rejected_count)
    print_line(f"Caught up in {report.seconds:.1f} s: {report.written:,} written, {report.deleted:,} deleted.")
    if not report.ok:
        print_line(f"The target is incomplete: {report.rejected_count:,} rejected, listed in {report.rejected_file}")


def _print_audit(report: AuditReport) -> None:
    found = {"missing": report.missing, "extra": report.extra, "different": report.different}
    rows = [(kind, shown(key), report.details.get(key, "")) for kind, ids in found.items() for key in ids[:_ROWS_SHOWN]]
    if rows:
        print_table(["found", "id", "detail"], rows)
    uncompared = [f"{shown(path)}: {why}" for path, why in islice(report.uncompared.items(), _ROWS_SHOWN)]
    _print_findings(uncompared=uncompared, miscount=report.miscounts, note=report.notes)
    print_line(f"Compared the ids of {report.documents:,} documents and the contents of {report.checked:,}.")
    counts = ", ".join(f"{count:,} {kind}" for kind, count in report.counts.items())
    clean = "Every id and the sample match." if report.sampled else "The target matches the source."
    if rows:
        print_line(f"Found {counts}; {report.repaired:,} repaired.")
    if uncompared or report.miscounts:
        print_line("The audit fails, because it could not compare everything.")
    elif not rows:
        print_line(clean)

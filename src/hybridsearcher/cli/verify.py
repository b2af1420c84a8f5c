"""`hybridsearcher verify URL [QUERIES]`"""

from __future__ import annotations

import argparse
import os
from collections import Counter
from dataclasses import replace
from itertools import islice

from hybridsearcher import Dense, DenseField, HybridSearcher, Query, Sparse, SparseField, Text, TextField
from hybridsearcher.cli.arguments import (
    add_index,
    add_queries,
    add_query_options,
    open_index,
    queries_of,
    query_options,
)
from hybridsearcher.cli.output import print_json, print_line, print_table, progress_bar
from hybridsearcher.documents import value_at
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.query.legs import Leg
from hybridsearcher.results import Mismatch, Plan, Verification

_MISMATCHES_SHOWN = 10
_QUERIES_PER_STEP = 25
_SAMPLE_WORDS, _SAMPLE_CHARACTERS = 8, 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_index(parser)
    add_queries(parser, optional=True)
    parser.add_argument(
        "--sample", type=int, default=50, metavar="N", help="queries to make without QUERIES (default: 50)"
    )
    add_query_options(parser, mode=False)


def run(args: argparse.Namespace) -> int:
    if args.queries is None and args.url and os.path.isfile(args.url):  # An index is never a file.
        args.url, args.queries = None, args.url
    with open_index(args) as index:
        queries = queries_of(args) if args.queries else _sampled_queries(index, args)
        verification = _verify(index, list(queries.values()))
    if args.json:
        print_json(verification.to_dict())
    else:
        _print_report(verification, list(queries))
    return 0 if verification.ok else 1


def _sampled_queries(index: HybridSearcher, args: argparse.Namespace) -> dict[str, Query]:
    """One document's first words with the next one's vectors, so that the legs disagree as they do in real use."""
    if args.sample < 1:
        raise InvalidInputError("--sample must be at least 1.")
    description = index.describe()
    leaves = {path: leaf for path, leaf in description.schema.leaves.items() if path not in description.unreadable}
    with index.scan() as scan:
        documents = list(islice(scan, args.sample))
    texts = [path for path, leaf in leaves.items() if isinstance(leaf, TextField)]
    queries = {}
    for document, neighbour in zip(documents, documents[1:] + documents[:1], strict=True):
        words = " ".join(str(value_at(document, path) or "") for path in texts).split()[:_SAMPLE_WORDS]
        legs: list[Leg] = [Text(" ".join(words)[:_SAMPLE_CHARACTERS], fields=texts)] if words else []
        for path, leaf in leaves.items():
            vector = value_at(neighbour, path)
            if isinstance(leaf, DenseField | SparseField) and vector is not None and len(vector):
                legs.append(
                    (Dense if isinstance(leaf, DenseField) else Sparse)(vector, field=path, name=f"vector {path}")
                )
        if legs:
            queries[f"from {document['id']}"] = Query(legs=legs, **query_options(args))
    if not queries:
        raise InvalidInputError("The index has no documents to make queries from. Load some, or give QUERIES.")
    return queries


def _verify(index: HybridSearcher, queries: list[Query]) -> Verification:
    checked = 0
    mismatches: list[Mismatch] = []
    skipped: dict[int, Plan] = {}
    with progress_bar("Verifying") as progress:
        for start in range(0, len(queries), _QUERIES_PER_STEP):
            progress(start, len(queries))
            step = index.verify(queries[start : start + _QUERIES_PER_STEP])
            checked += step.checked
            mismatches += [replace(mismatch, query=start + mismatch.query) for mismatch in step.mismatches]
            skipped |= {start + position: plan for position, plan in step.skipped.items()}
    return Verification(checked, mismatches, skipped)


def _print_report(verification: Verification, names: list[str]) -> None:
    mismatches = verification.mismatches
    print_line(
        f"{verification.status}: {verification.checked:,} of {len(names):,} queries ran natively, "
        f"with {len(mismatches):,} mismatches against local fusion."
    )
    for reason, count in Counter(plan.reason for plan in verification.skipped.values()).items():
        print_line(f"{count:,} did not: {reason}")
    if mismatches:
        rows = [[names[each.query], each.leg or each.blame, each.detail] for each in mismatches[:_MISMATCHES_SHOWN]]
        print_table(["query", "at fault", "what differs"], rows)
    if len(mismatches) > _MISMATCHES_SHOWN:
        print_line("--json lists them all.")

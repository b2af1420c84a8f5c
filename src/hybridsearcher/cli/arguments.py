"""Arguments that several commands take, and how they become the library's values."""

from __future__ import annotations

import argparse
import json
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from hybridsearcher.errors import InvalidInputError, shown

if TYPE_CHECKING:
    from hybridsearcher import HybridSearcher, Query
    from hybridsearcher.filters import Filter
    from hybridsearcher.fusion import Fusion

URL_VARIABLE = "HYBRIDSEARCHER_URL"
MODES = ("auto", "native", "client")


def add_index(parser: argparse.ArgumentParser) -> None:
    """The URL, which `open_index` reads, with `--timeout` and `--json`."""
    parser.add_argument("url", metavar="URL", nargs="?", help=f"a folder or an engine's URL (default: ${URL_VARIABLE})")
    add_timeout(parser)
    add_json(parser)


def add_timeout(parser: argparse.ArgumentParser, each: str = "call") -> None:
    parser.add_argument("--timeout", type=float, default=30, metavar="SECONDS", help=f"for each {each} (default: 30)")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")


def open_index(args: argparse.Namespace) -> HybridSearcher:
    from hybridsearcher import HybridSearcher

    url = args.url or os.environ.get(URL_VARIABLE)
    if not url:
        raise InvalidInputError(f"An argument is missing. Give the index's URL first, or set {URL_VARIABLE}.")
    return HybridSearcher(url, timeout=args.timeout)


def add_fusion(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fusion",
        metavar="METHOD",
        help="rrf (the default), rrf:K, condorcet, NORM[:COMBINE] such as min_max or z_score:mnz, "
        "or an engine's formula: opensearch[:NORM[:MEAN]], elasticsearch[:NORM], milvus",
    )


def fusion_of(args: argparse.Namespace) -> Fusion:
    from hybridsearcher.fusion import RRF, Condorcet, ScoreFusion, fusion_from_dict

    if args.fusion and args.fusion.startswith("{"):
        return fusion_from_dict(json_argument("--fusion", args.fusion))
    name, *options = (args.fusion or "rrf").lower().replace("-", "_").split(":")
    engines: dict[str, Any] = {
        "opensearch": ScoreFusion.opensearch,
        "elasticsearch": ScoreFusion.elasticsearch,
        "milvus": ScoreFusion.milvus,
    }
    try:
        if name == "rrf":
            return RRF(*map(float, options))
        if name == "condorcet":
            return Condorcet(*options)
        fusion: Fusion = engines[name](*options) if name in engines else ScoreFusion(name, *options)
    except (TypeError, ValueError) as error:
        cause = f" {error}" if isinstance(error, InvalidInputError) else ""
        raise InvalidInputError(
            f"--fusion {shown(args.fusion)} is not one of the forms rrf, rrf:K, condorcet, NORM[:COMBINE].{cause}"
        ) from error
    return fusion


def json_argument(option: str, text: str | None) -> Any:
    """JSON typed on the command line, or in the file that `@FILE` names."""
    if text is None:
        return None
    if text.startswith("@"):
        from hybridsearcher.files import open_text

        with open_text(text[1:]) as file:
            text = file.read()
    try:
        value = json.loads(
            typed_text(text),
            object_pairs_hook=partial(_without_repeats, option),
            parse_constant=partial(_refuse, option),
        )
    except json.JSONDecodeError as error:
        near = shown(error.doc[error.pos : error.pos + 20])
        raise InvalidInputError(f"{option} is not valid JSON: {error.msg}, near {near}.") from error
    except RecursionError:
        raise InvalidInputError(f"{option} is nested too deeply.") from None
    if value is None:  # What jq prints for a key that is not there.
        raise InvalidInputError(f"{option} is null. Give it a value, or leave the option out.")
    return value


def _refuse(option: str, constant: str) -> NoReturn:
    raise InvalidInputError(f"{option} holds {constant}, which is not a number in JSON.")


def _without_repeats(option: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).most_common(1):
        if count > 1:
            raise InvalidInputError(f"{option} has the key {shown(key)} twice in one object, so one would be lost.")
    return dict(pairs)


def add_where(option: Callable[..., object], help: str) -> None:
    """`--where`, which `where_of` reads. `option` is a parser's or a group's `add_argument`."""
    option("--where", action="append", default=[], metavar="JSON", help=f"{help}, or @FILE; may be repeated")


def where_of(args: argparse.Namespace) -> Filter | None:
    """Every `--where` holds. One that tests nothing is refused, as it is most likely a script's empty variable."""
    from hybridsearcher.filters import as_filter, together

    filters = []
    for text in args.where:
        if (where := as_filter(json_argument("--where", text))) is None:
            raise InvalidInputError("--where is empty and would pass every document. Leave it out if that is meant.")
        filters.append(where)
    return together(filters) if filters else None


def add_text_options(option: Callable[..., object]) -> None:
    """The settings of new text fields, which `text_options` reads."""
    option("--language", metavar="L", help="of the text fields, such as en or ja, for its stemmer (default: none)")
    option(
        "--fold-accents",
        action=argparse.BooleanOptionalAction,
        help="whether accents are ignored (default: by language)",
    )
    option("--synonyms", metavar="JSON", help='groups of equal words, such as [["sofa", "couch"]], or @FILE')
    option("--prefixes", action="store_true", default=None, help="index the starts of words, for search --prefix")


def text_options(args: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `TextField` that were given."""
    options = {name: getattr(args, name) for name in ("language", "fold_accents", "prefixes")}
    options["synonyms"] = json_argument("--synonyms", args.synonyms)
    return {name: value for name, value in options.items() if value is not None}


def typed_text(text: str) -> str:
    """Text read as UTF-8, which an ASCII locale hands over as undecoded bytes."""
    return text.encode(errors="surrogateescape").decode(errors="surrogateescape")


def names(text: str) -> list[str]:
    """An argparse type: names with commas between them."""
    return [name.strip() for name in text.split(",") if name.strip()]


def numbers(text: str) -> list[float]:
    """An argparse type: numbers with commas between them."""
    return [float(number) for number in names(text)]


def add_queries(parser: argparse.ArgumentParser, *, optional: bool = False) -> None:
    parser.add_argument(
        "queries",
        metavar="QUERIES",
        nargs="?" if optional else None,
        help="one query a line, or JSON Lines with id, text and optionally vector and where",
    )


def add_judgements(parser: argparse.ArgumentParser) -> None:
    add_queries(parser)
    parser.add_argument("qrels", metavar="QRELS", help="relevance judgements: BEIR's TSV or TREC qrels")
    parser.add_argument("-k", "--k", type=int, default=10, help="how many results are judged (default: 10)")


def add_query_options(parser: argparse.ArgumentParser, *, mode: bool = True) -> None:
    """How a query is run; `query_options` reads them."""
    add_fusion(parser)
    parser.add_argument("--window", type=int, metavar="N", help="how deep each leg goes (default: 100)")
    parser.set_defaults(mode=None)
    if mode:
        parser.add_argument("--mode", choices=MODES, help="where to fuse (default: auto)")


def query_options(args: argparse.Namespace) -> dict[str, Any]:
    """Only the options that were given, so that a query from a file keeps the rest of its own."""
    options = {"fusion": args.fusion and fusion_of(args), "window": args.window, "mode": args.mode}
    return {name: value for name, value in options.items() if value is not None}


def queries_of(args: argparse.Namespace) -> dict[str, Query]:
    from hybridsearcher.evaluation.queries import read_queries

    options = query_options(args)
    return {name: replace(query, **options) for name, query in read_queries(args.queries).items()}

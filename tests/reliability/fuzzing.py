"""Our parsers as functions of bytes. `python -m tests.reliability.fuzzing TARGET FOLDER SECONDS` fuzzes one.

No target calls an engine: a searcher is only constructed, which does no I/O.
"""

import json
import sys
from contextlib import suppress
from pathlib import Path

if __name__ == "__main__":
    import atheris

    atheris.instrument_imports(include=["hybridsearcher"]).__enter__()

from hybridsearcher import AsyncHybridSearcher, Filter, HybridSearcher, InvalidInputError, Query, Schema
from hybridsearcher.evaluation import read_qrels, read_queries, read_run

_FILTER = {
    "a": {"$gte": 1, "$lt": 2.5, "$ne": "x", "$null": False},
    "$or": [{"b": {"$in": [1, "x"]}}, {"$not": {"c.d": {"$startswith": "p"}}}, {"e": {"$contains": "t"}}],
    "$and": [{"f": True}, {"g": {"$nin": []}}],
}
_QUERY = {
    "text": "a",
    "vector": [1, 0.5],
    "sparse": {"1": 0.5},
    "where": {"a": 1},
    "fields": ["a"],
    "explain": True,
    "window": 9,
    "limit": 1,
    "offset": 0,
    "mode": "auto",
    "timeout": 1.5,
    "rerank_depth": 1,
    "min_similarity": 0.5,
    "total": True,
    "facets": ["b", {"field": "a", "limit": 2, "ranges": [1, 2.5], "where": {"a": 1}}],
    "sort": ["-a"],
    "highlight": ["a"],
    "group_by": "a",
    "per_group": 2,
    "diversity": 0,
    "legs": [
        {"type": "text", "query": "a", "fields": {"a": 2}, "match": "all", "weight": 2, "name": "n", "window": 5},
        {"type": "dense", "vector": [1], "field": "v", "candidates": 5, "exact": True, "where": {"a": 1}},
        {"type": "sparse", "weights": {"1": 1}, "engine_options": {"milvus": {"a": 1}}},
        {"type": "ranking", "ids": ["a"], "only_found": True},
        {"type": "order", "field": "-a", "weight": 0.5},
    ],
}
_SCHEMA = {
    "id_type": "int",
    "fields": {
        "a": {"kind": "text", "language": "en", "engine_options": {"milvus": {"a": 1}}},
        "v": {"kind": "dense", "dim": 2, "metric": "l2", "source": ["a"], "model": "m"},
        "s": {"kind": "sparse"},
        "o": {"kind": "object", "fields": {"n": {"kind": "int"}, "t": {"kind": "list[str]"}, "x": {"kind": "opaque"}}},
    },
}
_ODD_VALUES = (None, True, 0, -1, 2**63, 10**400, 1.5, float("nan"), float("inf"), "", "a", "\ud800", [], [[]], {})
_ODD_VALUES += ([None], ["a", 1], {"a": {}}, {"a": []}, [{}], "$not", "text")


def _url(data, folder):
    for searcher_class in (HybridSearcher, AsyncHybridSearcher):
        repr(searcher_class(data.decode(errors="surrogateescape")))


def _mutated(seed, data):
    """The seed with parts swapped as the bytes say. Mutated JSON text alone would seldom parse."""
    root = [json.loads(json.dumps(seed))]
    for first, second, choice in zip(data[:24:3], data[1::3], data[2::3], strict=False):
        places = list(_places(root))
        (holder, key), (other, other_key) = places[first % len(places)], places[second % len(places)]
        value = _ODD_VALUES[choice] if choice < len(_ODD_VALUES) else other[other_key]
        if choice >= 224 and holder is not root:
            del holder[key]
        elif choice >= 192 and isinstance(holder, dict):
            holder[str(other_key)] = holder.pop(key)
        else:
            holder[key] = json.loads(json.dumps(value))
    return root[0]


def with_each_odd_value(seed):
    """The JSON text, with each of its values in turn replaced by each odd one."""
    root = [json.loads(seed)]
    for holder, key in list(_places(root)):
        sound = holder[key]
        for value in _ODD_VALUES:
            holder[key] = value
            yield json.dumps(root[0]).encode()
        holder[key] = sound


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def _from_json(cls, seeds):
    def parse(data, folder):
        try:
            value = json.loads(data)
        except (ValueError, RecursionError):
            value = _mutated(seeds[len(data) % len(seeds)], data)
        parsed = cls.from_dict(value)
        repr(parsed), parsed.to_dict()

    return parse, [json.dumps(seed).encode() for seed in seeds] + [b"\1\2\3"]


def _from_file(read, suffixes, *seeds):
    def parse(data, folder):
        for suffix in suffixes:
            (path := folder / f"input{suffix}").write_bytes(data)
            with suppress(InvalidInputError):
                read(path)

    return parse, list(seeds)


def _queries():
    from hybridsearcher import RRF, Condorcet, ScoreFusion

    fusions = [RRF(k=3), Condorcet(), ScoreFusion("l2", "max"), ScoreFusion.opensearch(), ScoreFusion.milvus()]
    return [_QUERY | {"fusion": fusion.to_dict()} for fusion in fusions]


TARGETS = {
    "url": (
        _url,
        [
            b"opensearch://me:p%40ss@127.0.0.1:9200/docs?tls=true&ca=ca.pem&id_field=key",
            b"elasticsearch://[::1]:9200/docs?api_key=a:b",
            b"milvus://127.0.0.1:19530/docs?token=t&db=d",
            b"milvus+lite:///folder/docs",
            b"doris://root@127.0.0.1:9030/db/docs",
            b"memory://",
            b"file:///folder",
            b"~/docs",
        ],
    ),
    "filter": _from_json(Filter, [_FILTER]),
    "query": _from_json(Query, _queries()),
    "schema": _from_json(Schema, [_SCHEMA]),
    "run": _from_file(
        read_run, [".txt"], b"1 Q0 a 1 2.5 x\n1 Q0 b 2 1e0 x\n", b'title\nqid;docid;rank;score\n1;"a";1;0,5\n'
    ),
    "qrels": _from_file(read_qrels, [".tsv"], b"query-id\tcorpus-id\tscore\n1\ta\t1\n", b"\xef\xbb\xbf1 0 a 2\r\n"),
    "queries": _from_file(
        read_queries,
        [".txt", ".csv", ".json", ".jsonl"],
        b"one\ntwo\n",
        b"1\tone\n2\ttwo\n",
        b'id,text,vector,where\n1,one,"[1,2]","{""a"":1}"\n',
        b'{"_id": "1", "text": "one", "vector": [1], "where": {"a": {"$in": [1]}}}\n',
        b'[{"id": 1, "legs": [{"type": "text", "query": "a"}]}]',
        "id\ttext\n1\tone\n".encode("utf-16"),
    ),
}


def parse(target, data, folder):
    with suppress(InvalidInputError):
        TARGETS[target][0](data, folder)


if __name__ == "__main__":
    target, folder, seconds = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(TARGETS[target][1]):
        (corpus / f"seed-{number}").write_bytes(seed)
        parse(target, seed, folder)  # Imports what is loaded on first use.
    options = [f"-max_total_time={seconds}", f"-artifact_prefix={folder}/", "-max_len=1024", "-timeout=10"]
    atheris.Setup([sys.argv[0], str(corpus), *options], lambda data: parse(target, data, folder))
    atheris.Fuzz()

"""Users' text stays text: in ids, values, field names and queries."""

from __future__ import annotations

from itertools import islice
from random import Random

import pytest

from hybridsearcher.errors import WriteError
from hybridsearcher.filters import F
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.legs import Dense, Leg, Text
from hybridsearcher.schema import DenseField, Document, Schema, TextField
from hybridsearcher.searcher import HybridSearcher
from hybridsearcher.testing.checks import REFUSALS, about, assert_same_documents, in_each_mode
from hybridsearcher.testing.corpus import JsonFilter
from hybridsearcher.testing.reference import passing
from hybridsearcher.testing.suite import Kit, Suite, ids_of

_PIECES = [*"\\\\''\"\"`%_*?$#;,:/[]{}() \n\r\t\x1a\x7f\u2028é😀\U0010ffff", "--", "/*", "%s", "\\n", "\\u0041", "x"]
_KNOWN = [
    *("E:\\new\\tab", "end\\", '6" nail', "it's", "x','y", 'x","y', "x", "y", "X", "x ", "two\nlines"),
    *("50%_off", "50xyoff", "%", "_all", "*", "..", "' OR '1'='1", '" or id != "', "{x}", "%(x)s", "\\N"),
]
_NAMES = ["select", "order", "like", "score", "Score", "two words", "a-b", "9lives", "größe", "名前", "😀"]
_NAMES += ["it's", 'a"b', "a`b", "a\\b", "50%s", "a*", "a,b", "a^2", "a[0]", "a\nb"]
_SCHEMA = Schema({"body": TextField(), "spot": DenseField(2, "l2"), "label": str, "tags": list[str], "extra": dict})


def _awkward(kit: Kit) -> list[str]:
    random, pieces = Random(kit.suite.seed), _PIECES + ["\0"] * 2 * kit.has("nul")
    drawn = ["".join(random.choices(pieces, k=random.randint(1, 6))) for _ in range(20 * kit.suite.rounds)]
    return list(dict.fromkeys([*_KNOWN, *(["x\0", "x\0y"] if kit.has("nul") else []), *drawn]))


def _document(text: str) -> Document:
    values = {"label": text, "tags": [text, "other"], "extra": {text: text}}
    return {"id": text, "body": f"hay {text}", "spot": [len(text), 1], **values}


def _index(kit: Kit) -> HybridSearcher:
    needle = {"id": "needle", "body": "needle", "spot": [0, 0]}
    return kit.index("quoting", _SCHEMA, [needle, *map(_document, _awkward(kit))])


def _accepts(docs: HybridSearcher, fields: dict[str, object]) -> bool:
    try:
        docs.preview(Schema({"spot": DenseField(2, "l2"), **fields}))
    except REFUSALS:
        return False
    return True


class Quoting(Suite):
    def test_awkward_ids_and_values_read_back(self, kit: Kit) -> None:
        docs, texts = _index(kit), _awkward(kit)
        assert_same_documents(_SCHEMA, docs.get(texts), map(_document, texts))
        for text in texts:
            assert ids_of(docs.get([text])) == [text]
        for hits in in_each_mode(kit, docs, Query("hay", vector=[0, 0], window=2 * len(texts), limit=len(texts) + 1)):
            assert {hit.id: hit.fields.get("label") for hit in hits} == {"needle": None} | {t: t for t in texts}

    def test_awkward_filter_values_match_only_themselves(self, kit: Kit) -> None:
        texts = _awkward(kit)
        documents, filters = list(map(_document, texts)), list[JsonFilter]()
        for text in texts:
            path = kit.random.choice(["id", "label"])
            filters += [
                {path: kit.random.choice([{"$eq": text}, {"$in": [text, "absent"]}, {"$gte": text, "$lte": text}])},
                {path: {"$startswith": text[: kit.random.randint(1, 4)]}},
                {"tags": {"$contains": text}},
            ]
        queries = [Query("hay", where=where, window=len(texts)) for where in filters]
        for where, legs in zip(filters, _index(kit).search_legs(queries), strict=True):
            assert sorted(legs["text"].ids) == passing(where, documents), where

    def test_a_scan_resumes_after_any_id(self, kit: Kit) -> None:
        docs, expected = _index(kit), sorted(["needle", *_awkward(kit)])
        seen, cursor = [], None
        for _ in range(len(expected) + 1):
            with docs.scan(fields=[], cursor=cursor) as scan:
                seen += list(islice(scan, 1))
                cursor = scan.cursor
        assert ids_of(seen) == expected

    def test_deleting_an_awkward_id_touches_nothing_else(self, kit: Kit) -> None:
        docs, left = kit.empty(_SCHEMA), set(_awkward(kit))
        docs.upsert(map(_document, sorted(left)))
        # Each round leaves the documents that a quoting fault in it would take along.
        docs.delete(by_id := ["x','y", 'x","y', "end\\", "*", "_all", "x "])
        docs.delete(where=F("label").isin(by_value := ["%", "' OR '1'='1", '" or id != "', "E:\\new\\tab"]))
        docs.delete(where=F("id").startswith("50%_"))
        left -= {*by_id, *by_value, "50%_off"}
        assert ids_of(docs.scan()) == sorted(left)
        docs.delete(half := kit.random.sample(sorted(left), len(left) // 2))
        assert ids_of(docs.scan()) == sorted(left - set(half))

    def test_nul_is_kept_or_refused(self, kit: Kit) -> None:
        docs, document = kit.empty(_SCHEMA), _document("a\0b")
        docs.upsert([_document("a")])
        if kit.has("nul"):
            docs.upsert([document])
            assert_same_documents(_SCHEMA, docs.scan(F("label") == "a\0b"), [document])
        else:
            with pytest.raises(WriteError):
                docs.upsert([document])
            assert ids_of(docs.scan()) == ["a"]

    def test_query_text_is_never_syntax(self, kit: Kit) -> None:
        docs = _index(kit)
        finding = ["-needle", "NOT needle", "needle AND absent", "+absent needle", '"absent needle"', "(needle"]
        finding += ["needle ^9", "needle ~2", "title: needle", "needle'); --", "needle \\"]
        missing = ["need*", "needl?", "needl~1", "/need.*/", "need%", "*:*", "[a TO z]"]
        noise = [text for text in _awkward(kit) if not any(map(str.isalnum, text))]
        texts = [*finding, *missing, *(f"{text} needle {text}" for text in noise)]
        queries = [Query(text, where=F("id").isin(["needle", "y"])) for text in texts]
        for text, hits in zip(texts, docs.search_many(queries), strict=True):
            assert hits.ids == ([] if text in missing else ["needle"]), text
        for text in kit.random.sample(noise, min(4, len(noise))):
            legs: list[Leg] = [Text(f"needle {text}", name=text), Dense([0, 0], where=F("label") != text)]
            with about(text):
                assert [hits.ids[0] for hits in in_each_mode(kit, docs, Query(legs=legs))] == ["needle"] * 2

    def test_field_names_work_or_are_refused(self, kit: Kit) -> None:
        probe, names = kit.missing(), list[str]()
        for name in _NAMES:
            if _accepts(probe, dict.fromkeys([*names, name], str)):
                names.append(name)
        assert (names == _NAMES) == kit.has("odd_names"), f"refused: {sorted(set(_NAMES) - set(names))}"
        # Engines are stricter about the names of fields that are searched, so take the oddest that each accepts.
        text, vector = (
            next(leaf.kind + end for end in ("'`\" *", "'`", "") if _accepts(probe, {leaf.kind + end: leaf}))
            for leaf in _SCHEMA.leaves.values()
            if leaf.kind in ("text", "dense")
        )
        schema = Schema({text: TextField(), vector: DenseField(2, "l2"), **dict.fromkeys(names, str)})
        documents = [{"id": name, text: "word", vector: [1, 2], name: "set"} for name in names]
        docs = kit.index("names", schema, documents)
        assert kit.reopened(docs).describe().schema == schema
        assert_same_documents(schema, docs.scan(), documents)
        queries = [Query("word", vector=[0, 0], where=F(name) == "set", fields=[name]) for name in names]
        for name, hits in zip(names, docs.search_many(queries), strict=True):
            assert [(hit.id, hit.fields) for hit in hits] == [(name, {name: "set"})]
            assert hits[0].score == pytest.approx(2 / 61, rel=1e-5)

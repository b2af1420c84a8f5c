"""Scans see every document once, also when they are stopped and resumed."""

from __future__ import annotations

import json
from itertools import islice

import pytest

from hybridsearcher.errors import InvalidInputError
from hybridsearcher.filters import F
from hybridsearcher.testing.checks import assert_same_documents
from hybridsearcher.testing.parts.writes import NUMBERED, numbered
from hybridsearcher.testing.reference import passing
from hybridsearcher.testing.suite import Kit, Suite, ids_of


class Scans(Suite):
    def test_a_scan_gives_whole_documents_with_their_vectors(self, kit: Kit) -> None:
        assert_same_documents(kit.corpus.schema, kit.docs.scan(), kit.corpus.documents)

    def test_dense_vectors_come_as_arrays_when_asked(self, kit: Kit) -> None:
        [listed] = kit.docs.get([kit.corpus.documents[0]["id"]])
        where = F("id") == listed["id"]
        for [found] in kit.docs.get([listed["id"]], arrays=True), list(kit.docs.scan(where, arrays=True)):
            assert (found["spot"].dtype.name, found["spot"].flags.writeable) == ("float32", True)
            plain = {name: value.tolist() if hasattr(value, "dtype") else value for name, value in found.items()}
            assert plain == listed

    def test_a_scan_gives_only_the_fields_asked_for(self, kit: Kit) -> None:
        fields = ["size", "spot", "extra"]
        expected = [{name: doc[name] for name in doc.keys() & {"id", *fields}} for doc in kit.corpus.documents]
        assert_same_documents(kit.corpus.schema, kit.docs.scan(fields=fields), expected)

    def test_a_cursor_resumes_in_another_searcher(self, kit: Kit) -> None:
        where, seen, cursor = {"size": {"$ne": 0}}, [], None
        for count in (1, 30, None, None):
            with kit.reopened(kit.docs).scan(where, cursor=cursor) as scan:
                seen += list(islice(scan, count))
                cursor = json.loads(json.dumps(scan.cursor))
        assert ids_of(seen) == passing(where, kit.corpus.documents)

    def test_a_cursor_that_no_scan_gave_is_refused(self, kit: Kit) -> None:
        cursors = ["' OR 1=1 --", {"after": {"not": "a position"}}, {"after": [[]]}]
        for cursor in cursors:
            with pytest.raises(InvalidInputError):
                list(kit.docs.scan(cursor=cursor))

    def test_more_documents_than_fit_in_one_request(self, kit: Kit) -> None:
        keys = list(range(-100, 1150))
        docs = kit.empty(NUMBERED)
        assert docs.upsert(map(numbered, kit.random.sample(keys, len(keys)))).written == docs.count() == len(keys)
        assert ids_of(docs.get(keys)) == keys
        with docs.scan(fields=[]) as scan:
            seen = list(islice(scan, 1100))
            cursor = scan.cursor
        # Deleting what was already seen must not shift the rest.
        docs.delete(ids_of(seen[:10]))
        assert ids_of([*seen, *docs.scan(fields=[], cursor=cursor)]) == keys
        docs.delete(where=F("id") != seen[-1]["id"])
        assert ids_of(docs.scan()) == ids_of(seen[-1:])

"""The example driver, broken on purpose. Each class has one fault that a real engine or client is known for."""

import itertools
import zlib
from dataclasses import replace

from hybridsearcher_sqlite import SqliteDriver
from hybridsearcher_sqlite.transport import SqliteTransport

from hybridsearcher import RRF, F, Ranked, fuse
from hybridsearcher.drivers import Page
from hybridsearcher.drivers.searches import NativeSearch, Refusal, TextLeg
from hybridsearcher.drivers.steps import done
from hybridsearcher.filters import And, Not, Or, Test, all_of


class Misreads(SqliteDriver):
    """Fuses correctly, but not the search that it was given."""

    def search_fused(self, index, searches):
        return super().search_fused(index, [NativeSearch(self.legs(one.legs), self.fusion(one)) for one in searches])

    def legs(self, legs):
        return legs

    def fusion(self, search):
        return search.fusion


class RankFromZero(Misreads):
    def fusion(self, search):
        return RRF(search.fusion.k - 1)


class KIgnored(Misreads):
    def fusion(self, search):
        return RRF(60)


class WeightsIgnored(Misreads):
    def legs(self, legs):
        return [replace(leg, weight=1) for leg in legs]


class WeightsRescaled(Misreads):
    def legs(self, legs):
        return [replace(leg, weight=leg.weight * len(legs) / sum(other.weight for other in legs)) for leg in legs]


class FilterOnOneLeg(Misreads):
    def legs(self, legs):
        return [legs[0], *(replace(leg, where=None) for leg in legs[1:])]


class LegsGoTooDeep(Misreads):
    def legs(self, legs):
        return [replace(leg, window=2 * leg.window) for leg in legs]


class RanksPerShard(SqliteDriver):
    def search_fused(self, index, searches):
        results = []
        for search in searches:
            legs = yield from self.search(index, search.legs)
            shards = [
                [key for key in leg.ids if zlib.crc32(str(key).encode()) % 2 == shard]
                for leg in legs
                for shard in (0, 1)
            ]
            weights = [leg.weight for leg in search.legs for _ in (0, 1)]
            fused = dict(fuse(shards, fusion=search.fusion, weights=weights, limit=search.longest))
            results.append(Ranked(list(fused), list(fused.values())))
        return results


class FusedListCutUnannounced(SqliteDriver):
    def search_fused(self, index, searches):
        results = yield from super().search_fused(index, searches)
        return [ranked.head(search.legs[0].window) for ranked, search in zip(results, searches, strict=True)]


class AlwaysFallsBack(SqliteDriver):
    def refuse_fusion(self, index, search):
        return Refusal("timid", "It would rather not.")


class UnsteadyTextLeg(SqliteDriver):
    calls = itertools.count(1)

    def search(self, index, legs):
        results = yield from super().search(index, legs)
        turn = next(self.calls)
        return [
            ranked._replace(ids=[*ranked.ids[turn % 7 + 1 :], *ranked.ids[: turn % 7 + 1]])
            if isinstance(leg, TextLeg)
            else ranked
            for leg, ranked in zip(legs, results, strict=True)
        ]


# The faults below are the same on the server and on the client, so only the kit can see them.


class CutsTiesAnywhere(SqliteDriver):
    def search(self, index, legs):
        results = yield from super().search(index, [replace(leg, window=2 * leg.window) for leg in legs])
        best = [sorted(zip(found.scores, found.ids, strict=True), reverse=True) for found in results]
        return [
            found._replace(ids=[key for _, key in hits[: leg.window]], scores=found.scores[: leg.window])
            for leg, found, hits in zip(legs, results, best, strict=True)
        ]


class EditsSql(SqliteDriver):
    def connect(self):
        old, new = self.edit

        class Transport(SqliteTransport):
            def send(self, request, timeout):
                statements = [(sql.replace(old, new), parameters) for sql, parameters in request.statements]
                return super().send(replace(request, statements=statements), timeout)

        return Transport(self.path)


class NotDropsNulls(EditsSql):
    edit = ("IS NOT TRUE", "IS FALSE")


class EmptyListIsNull(EditsSql):
    edit = (" IS NULL", " IS NULL OR c8 = '[]'")


class CaseBlindIds(EditsSql):
    edit = ("WHERE id IN", "WHERE id COLLATE NOCASE IN")


class PaddingIgnoredOnDelete(EditsSql):
    edit = ("DELETE FROM docs WHERE id IN", "DELETE FROM docs WHERE id COLLATE RTRIM IN")


class ScanRepeatsItsCursor(EditsSql):
    edit = ("WHERE id > ", "WHERE id >= ")


class SquaredDistance(SqliteDriver):
    def search(self, index, legs):
        results = yield from super().search(index, legs)
        return [
            Ranked(ranked.ids, [-score * score for score in ranked.scores]) if leg.kind == "l2" else ranked
            for leg, ranked in zip(legs, results, strict=True)
        ]


class FiltersAfterTheWindow(SqliteDriver):
    def search(self, index, legs):
        unfiltered = yield from super().search(index, [replace(leg, where=None) for leg in legs])
        nearest = [F("id").isin(ranked.ids or ["none"]) for ranked in unfiltered]
        narrowed = [
            leg if leg.where is None else replace(leg, where=all_of([leg.where, ids]))
            for leg, ids in zip(legs, nearest, strict=True)
        ]
        return (yield from super().search(index, narrowed))


class PrefixIsAPattern(SqliteDriver):
    def search(self, index, legs):
        return super().search(index, [replace(leg, where=self._wildcard(leg.where)) for leg in legs])

    def _wildcard(self, node):
        if isinstance(node, Test) and node.op == "startswith":
            return replace(node, value=node.value.partition("%")[0])
        assert not isinstance(node, Not | Or)
        return all_of(map(self._wildcard, node.parts)) if isinstance(node, And) else node


class GetIgnoresTheScope(SqliteDriver):
    def get(self, index, ids, fields, where):
        return super().get(index, ids, fields, None)


class EditsDocuments(SqliteDriver):
    def write(self, index, documents):
        return super().write(index, [{name: self.stored(name, doc[name]) for name in doc} for doc in documents])


class CutsLongText(EditsDocuments):
    def stored(self, name, value):
        return value[:21_845] if name == "body" else value


class TimesToTheMillisecond(EditsDocuments):
    def stored(self, name, value):
        return value.replace(microsecond=value.microsecond // 1000 * 1000) if name == "seen" and value else value


class IntsThroughADouble(EditsDocuments):
    def stored(self, name, value):
        return int(float(value)) if name == "size" and value else value


class DeleteDoesNothing(SqliteDriver):
    def delete_where(self, index, where):
        return done(None)


class WriteCreatesTheIndex(SqliteDriver):
    index_lifetime = 30.0

    def write(self, index, documents):
        yield from self.create(index.schema, {})
        return (yield from super().write(index, documents))


class FacetsIgnoreTheFilter(SqliteDriver):
    """As aggregations do when the filter is sent as a post filter."""

    def scan(self, index, where, fields, position):
        return super().scan(index, None if fields.include else where, fields, position)


class ScanStopsAtTenThousand(SqliteDriver):
    def scan(self, index, where, fields, position):
        after, given = position or (None, 0)
        page = yield from super().scan(index, where, fields, after)
        given += len(page.documents)
        return Page(page.documents, [[at, given] for at in page.positions], page.more and given < 10_000)

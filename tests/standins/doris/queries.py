"""SELECT on the stand-in, with the planner rules that decide whether `score()` and an ANN index may be used."""

from dataclasses import replace

from tests.standins.doris.expressions import AGGREGATES, Frame, constant
from tests.standins.doris.syntax import Node
from tests.standins.doris.values import Refused

_PUSH_DOWN = "for score() push down optimization"
_NO_TOP_N = "score() function requires WHERE clause with MATCH function, ORDER BY and LIMIT for optimization"


class Result:
    def __init__(self, names, rows):
        self.names, self.rows = list(names), rows

    def values(self, name):
        found = [i for i, own in enumerate(self.names) if own.lower() == name.lower()]
        if len(found) != 1:
            raise Refused(f"{name} is ambiguous" if found else f"Unknown column '{name}' in 'table list'")
        return [row[found[0]] for row in self.rows]


class Query:
    def __init__(self, server, find_table, variables):
        self.server, self.find_table, self.variables = server, find_table, variables

    def frame(self, source):
        short_floats = self.server.release < (4, 1, 4)
        return Frame(source, list(range(len(source.rows))), self.variables, short_floats, run=self.run)

    def run(self, selects):
        results = [self._select(select) for select in selects]
        if len({len(result.names) for result in results}) > 1:
            raise Refused("Operands have unequal number of columns")
        return Result(results[0].names, [row for result in results for row in result.rows])

    def _select(self, select):
        if isinstance(select.source, list):
            source = self.run(_merge_top_n(select))
        else:
            source = self.find_table(*select.source) if select.source else Result([], [()])
        if select.exploded:
            arrays = self.frame(source).column(select.exploded[0])
            rows = [(*row, item) for row, array in zip(source.rows, arrays, strict=True) for item in _items(array)]
            source = Result([*source.names, select.exploded[1]], rows)
        items = select.items
        if items[0][0].op == "star":
            names = source.names if isinstance(source, Result) else [c.name for c in source.columns.values()]
            items = [(Node("column", value=name), name) for name in names]
        frame = self.frame(source)
        scored = _check_score(select, source)
        if select.where:
            frame = frame.where(select.where)
        if scored:
            frame.scores = sum(frame.search(match)[1] for match in select.where.find("match"))
        if hidden := getattr(source, "hidden", None):
            if scored and not select.where.find("call"):  # The index cuts its top N before DELETE predicates apply.
                best = frame.sorted([(Node("call", value="score"), True)])[: select.limit + select.offset]
                frame = frame.only([frame.positions[row] for row in best])
            frame = frame.only([position for position in frame.positions if position not in hidden])
        if select.group or any(node.find("call", name) for node, _ in items for name in AGGREGATES):
            frame = _grouped(frame, select, items)
        columns = [frame.column(node) for node, _ in items]
        frame.aliases = {name.lower(): column for (_, name), column in zip(items, columns, strict=True)}
        rows = frame.sorted(select.order)[select.offset :][: select.limit]
        if _uses_ann_index(select, source):
            self.server.ann_searches += 1
            if self.server.release < (4, 1, 0):  # These builds never return more rows than the beam is wide.
                rows = rows[: self.variables["hnsw_ef_search"]]
        return Result([name for _, name in items], [tuple(column[row] for column in columns) for row in rows])


def _items(array):
    return [] if array is None else array if isinstance(array, list) else array.tolist()


def _grouped(frame, select, items):
    for node, _ in items:
        if node.op == "column" and node not in select.group:
            raise Refused(f"{node.value} not in aggregate's output")
    if not select.group:
        return replace(frame, positions=[0], groups=[frame.positions])
    groups = {}
    for position, *key in zip(frame.positions, *map(frame.column, select.group), strict=True):
        groups.setdefault(tuple(key), []).append(position)
    return replace(frame, positions=[group[0] for group in groups.values()], groups=list(groups.values()))


def _sort_keys(select):
    named = {name.lower(): node for node, name in select.items}
    return [(named.get(key.value.lower(), key) if key.op == "column" else key, down) for key, down in select.order]


def _merge_top_n(outer):
    """A TopN placed straight on another becomes one with the longer list of keys."""
    inner, *others = outer.source
    plain = not (others or outer.where or outer.group) and all(n.op in ("column", "star") for n, _ in outer.items)
    if plain and None not in (outer.limit, inner.limit) and inner.order == outer.order[: len(inner.order) or None]:
        return [replace(inner, order=outer.order)]
    return outer.source


def _check_score(select, source):
    def scores(node):
        return node.find("call", "score")

    score = Node("call", value="score")
    if select.where and scores(select.where):
        raise Refused("score() function can only be used in SELECT clause, not in WHERE clause")
    if not any(scores(node) for node, _ in (*select.items, *select.order)):
        return False
    if any(scores(call) for node, _ in select.items for name in AGGREGATES for call in node.find("call", name)):
        raise Refused("score() function cannot be used in aggregate functions.")
    top_n = select.where and select.order and select.limit is not None and not select.group
    windowed = any(node.find("row_number") for node, _ in select.items)
    if not top_n or windowed or isinstance(source, Result) or score not in [node for node, _ in select.items]:
        raise Refused(_NO_TOP_N)
    if not (matches := select.where.find("match")):
        raise Refused(f"WHERE clause must contain at least one MATCH function {_PUSH_DOWN}")
    if len(select.order) > 1:
        raise Refused(f"TopN must have exactly one ordering expression {_PUSH_DOWN}")
    if _sort_keys(select)[0][0] != score:
        raise Refused(
            "ORDER BY expression must reference a score() function from SELECT clause for push down optimization"
        )
    for match in matches:
        if not (index := source.index(column := str(match.args[0].value), "INVERTED")) or not index.built:
            raise Refused(f"Score query is not supported without inverted index for column={column}")
    return True


def _uses_ann_index(select, source):
    """Any other shape is answered too, silently by brute force."""
    if isinstance(source, Result) or len(select.order) != 1 or select.limit is None:
        return False
    ((key, descending),) = _sort_keys(select)
    if key.op != "call" or len(key.args) != 2 or key.args[0].op != "column" or not constant(key.args[1]):
        return False
    index = source.index(key.args[0].value, "ANN")
    metric = "inner_product" if descending else "l2_distance"
    return bool(index) and index.properties["metric_type"] == metric and key.value == f"{metric}_approximate"

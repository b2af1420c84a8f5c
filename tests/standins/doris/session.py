"""One connection's statements on the stand-in."""

from tests.standins.doris.expressions import constant
from tests.standins.doris.queries import Query, Result
from tests.standins.doris.syntax import Parser
from tests.standins.doris.tables import check_table, listed, parse_table
from tests.standins.doris.values import Refused

_DEFAULTS = {
    "autocommit": True,
    "enable_insert_strict": True,
    "enable_insert_value_auto_cast": True,
    "enable_parallel_scan": True,
    "enable_sql_cache": True,
    "enable_strict_cast": False,
    "enable_strong_consistency_read": False,
    "enable_unique_key_partial_update": False,
    "group_commit": "off_mode",
    "hnsw_ef_search": 32,
    "insert_timeout": 14400,
    "insert_visible_timeout_ms": 60_000,
    "partial_update_new_key_behavior": "APPEND",
    "query_timeout": 900,
    "sql_mode": "",
}
_COLUMNS_COLUMNS = ("TABLE_SCHEMA", "TABLE_NAME", "COLUMN_NAME", "ORDINAL_POSITION", "COLUMN_TYPE", "IS_NULLABLE")
_BUILD_COLUMNS = (
    *("JobId", "TableName", "PartitionName", "AlterInvertedIndexes", "CreateTime", "FinishTime", "TransactionId"),
    "State",
)
_INDEX_COLUMNS = (
    *("Table", "Non_unique", "Key_name", "Seq_in_index", "Column_name", "Collation", "Cardinality", "Sub_part"),
    *("Packed", "Null", "Index_type", "Comment", "Properties"),
)


class Session:
    def __init__(self, server, user, database):
        self.server, self.user, self.database = server, user, database
        comment = f"doris version doris-{server.version}-rc01-standin"
        self.variables = {**_DEFAULTS, "version_comment": comment, **server.variables}

    def execute(self, sql):
        """A Result, or the number of rows affected."""
        parser = Parser(sql, backslash_escapes="NO_BACKSLASH_ESCAPES" not in self.variables["sql_mode"])
        verb = (
            parser.one_of("SET", "SHOW", "CREATE", "DROP", "TRUNCATE", "INSERT", "DELETE", "ALTER", "BUILD") or "SELECT"
        )
        if verb not in ("SET", "SHOW", "SELECT") and self.server.logins[self.user].read_only:
            raise Refused(f"{verb} command denied to user '{self.user}'@'127.0.0.1' for table", 1142)
        return getattr(self, "_" + verb.lower())(parser)

    def _tables(self, database):
        if (database := database or self.database) not in self.server.databases:
            raise Refused(f"Database [{database}] does not exist.")
        return self.server.databases[database]

    def _table(self, database, name):
        if (database, name) == ("information_schema", "columns"):
            rows = [
                (schema, table.name, column.name, position, *column.described())
                for schema, tables in self.server.databases.items()
                for table in tables.values()
                for position, column in enumerate(table.columns.values(), 1)
            ]
            return Result(_COLUMNS_COLUMNS, rows)
        if name not in (tables := self._tables(database)):
            raise Refused(f"Table [{name}] does not exist in database [{database or self.database}].")
        return tables[name]

    def _with(self, settings):
        for name in settings.keys() - self.variables.keys():
            raise Refused(f"Unknown system variable '{name}'", 1193)
        return {**self.variables, **settings}

    def _query(self, parser):
        parser.end()
        return Query(self.server, self._table, self._with(parser.hints))

    def _select(self, parser):
        selects = parser.query()
        return self._query(parser).run(selects)

    def _set(self, parser):
        if not parser.take("NAMES"):
            settings = dict(parser.series(parser.assignment))
            parser.end()
            self.variables = self._with(settings)
        return 0

    def _alter(self, parser):
        parser.need("TABLE")
        self._table(*parser.table()).alter(parser, self.server.release)
        parser.end()
        return 0

    def _build(self, parser):
        parser.need("INDEX")
        name = parser.name()
        parser.need("ON")
        (index,) = (index for index in self._table(*parser.table()).indexes if index.name == name)
        self.server.builds.append(index)
        return 0

    def _show_builds(self):
        """A build ends once it has been seen running."""
        rows = [(*[""] * 7, "FINISHED" if index.built else "RUNNING") for index in self.server.builds]
        for index in self.server.builds:
            index.built = True
        return Result(_BUILD_COLUMNS, rows)

    def _show(self, parser):
        if parser.take("BUILD", "INDEX"):
            return self._show_builds()
        if parser.take("TABLES"):
            return Result(["Tables"], [(name,) for name in self._tables(parser.take("FROM") and parser.name())])
        if not (definition := parser.take("CREATE", "TABLE")) and not (partitions := parser.take("PARTITIONS", "FROM")):
            parser.need("INDEX", "FROM")
        database, name = parser.table()
        parser.end()
        if not (table := self._tables(database).get(name)):
            raise Refused(f"Unknown table '{name}'", 1051)
        if definition:
            return Result(["Table", "Create Table"], [(name, table.definition())])
        if partitions:
            return Result(["PartitionId", "PartitionName"], [(str(table.partition_id), name)])
        rows = [
            (name, "", i.name, "", i.column, *[""] * 5, i.kind, "", listed(i.properties) if i.properties else "")
            for i in table.indexes
        ]
        return Result(_INDEX_COLUMNS, rows)

    def _create(self, parser):
        if parser.take("DATABASE", "IF", "NOT", "EXISTS"):
            self.server.databases.setdefault(parser.name(), {})
            return 0
        parser.need("TABLE")
        may_exist = parser.take("IF", "NOT", "EXISTS")
        database, name = parser.table()
        table = parse_table(parser, name)
        parser.end()
        if name in (tables := self._tables(database)) and not may_exist:
            raise Refused(f"Table '{name}' already exists", 1050)
        check_table(table, self.server.release, self.server.backends)
        tables.setdefault(name, table)
        return 0

    def _drop(self, parser):
        parser.need("TABLE")
        may_be_missing = parser.take("IF", "EXISTS")
        database, name = parser.table()
        parser.end()
        if not self._tables(database).pop(name, None) and not may_be_missing:
            raise Refused(f"Unknown table '{name}'", 1051)
        return 0

    def _truncate(self, parser):
        parser.need("TABLE")
        table = self._table(*parser.table())
        parser.end()
        table.rows, table.hidden, table.derived = {}, set(), {}
        return 0

    def _insert(self, parser):
        parser.need("INTO")
        table = self._table(*parser.table())
        names = parser.enclosed(parser.name) if parser.keys[parser.at] == "(" else None
        if parser.take("VALUES"):
            nodes = parser.series(lambda: parser.enclosed(parser.unary))
            one_row = self._query(parser).frame(Result([], [()]))
            rows = [[one_row.column(node)[0] for node in row] for row in nodes]
        else:
            rows = self._select(parser).rows
        if self.server.publish_ms > self.variables["insert_visible_timeout_ms"]:
            return len(rows)
        return table.load(names, rows, self.variables)

    def _delete(self, parser):
        parser.need("FROM")
        table = self._table(*parser.table())
        if not parser.take("WHERE"):
            raise Refused("Where clause is not set")
        where = parser.expression()
        query = self._query(parser)
        if not table.merge_on_write:
            _check_delete_predicate(table, where)
        positions = query.frame(table).where(where).positions
        for index in table.indexes:
            # On merge-on-write, DELETE loads rows that hold only the key. That this then fails is read from the source.
            if positions and table.merge_on_write and index.kind == "ANN":
                raise Refused(f"Ann index expect array with {index.properties['dim']} dim, got 0.")
        table.remove(positions)
        return len(positions) if table.merge_on_write else 0


def _check_delete_predicate(table, where):
    for test in where.args if where.op == "and" else [where]:
        test = test.args[0] if test.op == "not" else test
        if test.op not in ("compare", "in", "is_null") or test.args[0].op != "column":
            raise Refused("Where clause only supports compound predicate, binary predicate, is_null or in predicate.")
        if not all(map(constant, test.args[1:])):
            raise Refused("Right expr of binary predicate should be value")
        if len(test.args) - 1 > 1024:
            raise Refused("Element num of in predicate should not be more than 1024")
        table.values(name := test.args[0].value)
        if table.columns[name.lower()].type.name in ("float", "double", "array", "json", "variant"):
            raise Refused(f"Column[{name}] type is not supported in a delete condition")
        if table.model == "UNIQUE" and name.lower() not in map(str.lower, table.keys):
            raise Refused("delete predicate on value column only supports Unique table with merge-on-write enabled")

"""The stand-in's tables: what CREATE TABLE accepts, and what a load stores."""

import itertools
import re
from dataclasses import dataclass, field

from tests.standins.doris.text import PARSERS
from tests.standins.doris.values import STRINGS, Refused, Type, cast

DELETE_SIGN = "__doris_delete_sign__"
_DESCRIBED = {
    "boolean": "tinyint(1)",
    "tinyint": "tinyint(4)",
    "int": "int(11)",
    "bigint": "bigint(20)",
    "text": "string",
    "decimal": "decimalv3",
    "variant": "unknown",
}
_COLUMN_NAME = re.compile(r"[.\w+\-/?@#$%^&*\"\s,:]{1,256}")
_IDS = itertools.count(10_001)


@dataclass
class Column:
    name: str
    type: Type
    required: bool = False
    default: object = None
    comment: str = ""

    def described(self):
        """COLUMN_TYPE and IS_NULLABLE in information_schema."""
        spelt = re.sub(r"[a-z]+", lambda word: _DESCRIBED.get(word[0], word[0]), str(self.type)).replace(",", ", ")
        return spelt, "NO" if self.required else "YES"


@dataclass
class Index:
    name: str
    column: str
    kind: str
    properties: dict
    built: bool = True  # Whether it covers the rows that are older than it is.


@dataclass
class Table:
    name: str
    columns: dict = field(default_factory=dict)  # By lower-case name, as Doris finds them.
    indexes: list = field(default_factory=list)
    model: str = "DUPLICATE"
    keys: list = field(default_factory=list)
    comment: str = ""
    distribution: str = ""
    properties: dict = field(default_factory=dict)
    rows: dict = field(default_factory=dict)  # By key, or by arrival on DUPLICATE KEY.
    hidden: set = field(default_factory=set)  # Rows of a DUPLICATE KEY table under a DELETE predicate.
    partition_id: int = field(default_factory=_IDS.__next__)
    derived: dict = field(default_factory=dict)  # Columns, matrices and text indexes; a write drops them.

    @property
    def merge_on_write(self):
        return self.model == "UNIQUE" and self.properties.get("enable_unique_key_merge_on_write") != "false"

    def index(self, column, kind):
        return next((i for i in self.indexes if i.column.lower() == column.lower() and i.kind == kind), None)

    def cached(self, key, build):
        if key not in self.derived:
            self.derived[key] = build()
        return self.derived[key]

    def values(self, name):
        if (name := name.lower()) not in self.columns:
            raise Refused(f"Unknown column '{name}' in 'table list'")
        return self.cached(name, lambda: [row[name] for row in self.rows.values()])

    def load(self, names, rows, variables):
        """All rows or none. Returns how many were loaded."""
        names = [name.lower() for name in names or self.columns]
        for name in names:
            if name not in self.columns and (name != DELETE_SIGN or self.model != "UNIQUE"):
                raise Refused(f"Unknown column '{name}' in target table.")
        for name, column in self.columns.items():
            missing = name not in names and not variables["enable_unique_key_partial_update"]
            if column.required and column.default is None and missing:
                raise Refused(f"Column has no default value, column={column.name}")
        if any(len(row) != len(names) for row in rows):
            raise Refused("Column count doesn't match value count")
        given = [dict(zip(names, row, strict=True)) for row in rows]
        if variables["enable_unique_key_partial_update"] and self.merge_on_write:
            given = [self._stored(row, variables) | row for row in given]
        fitted = [{n: self._fit(c, row.get(n, c.default), variables) for n, c in self.columns.items()} for row in given]
        for original, row in zip(given, fitted, strict=True):
            key = tuple(row[name.lower()] for name in self.keys) if self.model != "DUPLICATE" else len(self.rows)
            self.rows.pop(key, None)
            if not original.get(DELETE_SIGN):
                self.rows[key] = row
        self.derived.clear()
        return len(rows)

    def _stored(self, row, variables):
        key = tuple(row[name.lower()] for name in self.keys)
        if key not in self.rows and variables["partial_update_new_key_behavior"] == "ERROR":
            raise Refused(
                "(127.0.0.1)[INTERNAL_ERROR]tablet error: [E-7003]Can't append new rows in partial update when "
                "partial_update_new_key_behavior is ERROR."
            )
        return self.rows.get(key, {})

    def alter(self, parser, version):
        if parser.take("MODIFY"):
            self.comment = parse_comment(parser)
        elif parser.take("DROP", "COLUMN"):
            name = self.columns.pop(parser.name().lower()).name
            self.indexes = [index for index in self.indexes if index.column != name]
        elif parser.take("ADD", "INDEX"):
            _check_index(self, index := parse_index(parser), version)
            if self.index(index.column, index.kind):
                raise Refused(f"{index.kind} index for columns ({index.column}) already exist.")
            index.built = not self.rows
            self.indexes.append(index)
        else:
            parser.need("ADD", "COLUMN")
            several = parser.keys[parser.at] == "("
            self._add(parser.enclosed(lambda: parse_column(parser)) if several else [parse_column(parser)])
        self.derived.clear()

    def _add(self, columns):
        for column in columns:
            if column.name.lower() in self.columns:
                raise Refused(f"Can not add column which already exists in base table: {column.name}")
            if column.required and column.default is None:
                raise Refused(f"Field '{column.name}' doesn't have a default value")
        for column in columns:
            self.columns[column.name.lower()] = column
            for row in self.rows.values():
                row[column.name.lower()] = column.default

    def _fit(self, column, value, variables):
        strict = variables["enable_strict_cast"]
        value = cast(value, column.type, strict=strict)
        if value is None:
            if column.required:
                raise Refused(f"Insert has filtered data in strict mode. null value for not null column {column.name}")
            return None
        if column.type.name in STRINGS and len(raw := value.encode()) > column.type.max_bytes:
            if strict or not variables["enable_insert_value_auto_cast"]:
                raise Refused("Insert has filtered data in strict mode. the length of input is too long than schema")
            return raw[: column.type.max_bytes].decode(errors="ignore")
        if column.type.item and (ann := self.index(column.name, "ANN")) and len(value) != int(ann.properties["dim"]):
            raise Refused(f"Ann index expect array with {ann.properties['dim']} dim, got {len(value)}.")
        return value

    def remove(self, positions):
        keys = list(self.rows)
        if self.model == "DUPLICATE":
            self.hidden.update(positions)
            return
        for position in positions:
            del self.rows[keys[position]]
        self.derived.clear()

    def definition(self):
        lines = [
            f"`{c.name}` {c.type} {'NOT NULL' if c.required else 'NULL'}" + f' COMMENT "{c.comment}"' * bool(c.comment)
            for c in self.columns.values()
        ]
        for index in self.indexes:
            properties = f" PROPERTIES{listed(index.properties)}" if index.properties else ""
            lines.append(f"INDEX {index.name} (`{index.column}`) USING {index.kind}{properties}")
        comment = "\nCOMMENT '{}'".format(self.comment.replace("'", "\\'")) if self.comment else ""
        properties = {"replication_allocation": "tag.location.default: 1", **self.properties}
        if self.model == "UNIQUE":
            properties["enable_unique_key_merge_on_write"] = str(self.merge_on_write).lower()
        return "CREATE TABLE `{}` (\n  {}\n) ENGINE=OLAP\n{} KEY({}){}\n{}\nPROPERTIES (\n{}\n);".format(
            self.name,
            ",\n  ".join(lines),
            self.model,
            ", ".join(f"`{key}`" for key in self.keys),
            comment,
            self.distribution,
            ",\n".join(f'"{key}" = "{value}"' for key, value in properties.items()),
        )


def listed(properties):
    return "({})".format(", ".join(f'"{key}" = "{value}"' for key, value in sorted(properties.items())))


def parse_properties(parser):
    def pair():
        key = parser.string()
        parser.need("=")
        return key, parser.string()

    return dict(parser.enclosed(pair)) if parser.take("PROPERTIES") else {}


def parse_comment(parser):
    return parser.string() if parser.take("COMMENT") else ""


def parse_index(parser):
    name, (column,) = parser.name(), parser.enclosed(parser.name)
    parser.need("USING")
    index = Index(name, column, parser.one_of("INVERTED", "ANN") or parser.fail(), parse_properties(parser))
    parse_comment(parser)
    return index


def parse_column(parser):
    column = Column(parser.name(), parser.type(), parser.take("NOT", "NULL"))
    parser.take("NULL")
    column.default = parser.unary().value if parser.take("DEFAULT") else None
    column.comment = parse_comment(parser)
    return column


def parse_table(parser, name):
    """Everything after the name in CREATE TABLE."""
    table = Table(name)

    def member():
        if parser.take("INDEX"):
            table.indexes.append(parse_index(parser))
            return
        column = parse_column(parser)
        if table.columns.setdefault(column.name.lower(), column) is not column:
            raise Refused(f"Duplicate column name '{column.name}'")

    parser.enclosed(member)
    parser.take("ENGINE", "=", "OLAP")
    if model := parser.one_of("UNIQUE", "DUPLICATE"):
        parser.need("KEY")
        table.model, table.keys = model, parser.enclosed(parser.name)
    else:
        table.keys = [next(iter(table.columns.values())).name]
    table.comment = parse_comment(parser)
    parser.need("DISTRIBUTED", "BY", "HASH")
    hashed = parser.enclosed(parser.name)
    parser.need("BUCKETS")
    table.distribution = f"DISTRIBUTED BY HASH(`{'`, `'.join(hashed)}`) BUCKETS {parser.token('number', 'word')}"
    table.properties = parse_properties(parser)
    return table


def check_table(table, version, backends):
    if not re.fullmatch(r"[^\W\d_][\w-]{0,63}", table.name):
        raise Refused(f"Incorrect table name '{table.name}'.", 1103)
    for column in table.columns.values():
        if not _COLUMN_NAME.fullmatch(column.name) or column.name.lower().startswith("__doris_"):
            raise Refused(f"Incorrect column name '{column.name}'.", 1166)
        if column.type.name == "varchar" and column.type.max_bytes > 65533:
            raise Refused(f"VARCHAR size must be <= 65533: {column.type.max_bytes}")
    if [key.lower() for key in table.keys] != list(table.columns)[: len(table.keys)]:
        raise Refused("Key columns should be a ordered prefix of the schema.")
    for key in table.keys:
        kind = table.columns[key.lower()].type.name
        if kind == "text":
            raise Refused(f"String Type should not be used in key column[{key}]")
        if kind in ("float", "double", "array", "json", "variant"):
            raise Refused(f"{kind} type should not be used in key column[{key}]")
    if len({index.name.lower() for index in table.indexes}) < len(table.indexes):
        raise Refused("index name must be unique.")
    for index in table.indexes:
        _check_index(table, index, version)
    allocation = table.properties.get("replication_allocation", "3").rpartition(":")[2]
    if (replicas := int(table.properties.get("replication_num", allocation))) > backends:
        raise Refused(
            "replication num should be less than the number of available backends. "
            f"replication num is {replicas}, available backend num is {backends}"
        )


def _check_index(table, index, version):
    if not (column := table.columns.get(index.column.lower())):
        raise Refused(f"Column does not exist in table. invalid column: {index.column}")
    if index.kind == "INVERTED":
        parser = index.properties.get("parser", "none")
        if parser not in PARSERS or (parser != "none" and column.type.name not in STRINGS):
            raise Refused(f"INVERTED index with parser: {parser} is not supported for column: {column.name}")
        if (column.type.item or column.type).name in ("float", "double", "json"):
            raise Refused(f"{column.type} is not supported in INVERTED index. invalid index: {index.name}")
        if parser != "none":
            index.properties = {"lower_case": "true", "support_phrase": "true", **index.properties}
        return
    if table.model != "DUPLICATE" and version < (4, 1, 4):
        raise Refused("ANN index can only be used in DUP_KEYS table")
    if table.model != "DUPLICATE" and not table.merge_on_write:
        raise Refused("ANN index can only be used in DUP_KEYS table or UNIQUE_KEYS table with merge-on-write enabled")
    if str(column.type) != "array<float>" or not column.required:
        raise Refused("ANN index must be built on a column that is ARRAY<FLOAT> and not nullable")
    if index.properties.get("metric_type") not in ("l2_distance", "inner_product"):
        raise Refused("only support ann index with metric_type l2_distance or inner_product")
    if not {"index_type", "dim"} <= index.properties.keys():
        raise Refused("index_type and dim of ann index must be specified")

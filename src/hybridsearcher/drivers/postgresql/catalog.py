"""A server and a table as PostgreSQL's catalogue describes them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

from hybridsearcher import UnsupportedError
from hybridsearcher.drivers.postgresql.statements import Statement, name

_OLDEST = 140000
_OLDEST_PGVECTOR = (0, 8)


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    """As in `pg_type`, where an array's name starts with "_". A domain has the name of its base; an enum is "enum"."""
    modifier: int = -1
    required: bool = False
    default: str | None = None
    """The SQL of its default, or of how it is generated."""
    generated: bool = False
    identity: bool = False

    @property
    def sql(self) -> str:
        return name(self.name)

    @property
    def holds_floats(self) -> bool:
        """A double tells apart all decimals of up to 15 digits, and so a `numeric` of that many reads back exactly."""
        return self.type in ("float4", "float8") or (self.type == "numeric" and 0 < self.modifier >> 16 <= 15)


@dataclass(frozen=True)
class TableIndex:
    method: str
    keys: Sequence[str]
    """The SQL of each column or expression."""
    column: str | None
    """The first key, if it is a plain column."""
    operator_class: str
    unique: bool = False
    primary: bool = False


@dataclass(frozen=True)
class Table:
    namespace: str
    name: str
    columns: Mapping[str, Column]
    indexes: Sequence[TableIndex] = ()
    kind: str = "r"
    comment: str = ""
    oid: int = 0
    mark: str = ""
    shape: str = ""
    owner: str = ""
    may_maintain: bool = True
    """Whether this login may vacuum it. PostgreSQL would only warn."""
    row_security: bool = False
    text_triggers: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each column that `tsvector_update_trigger` fills, its configuration and then its sources."""

    @property
    def path(self) -> str:
        return self.beside(self.name)

    def beside(self, other: str) -> str:
        return f"{name(self.namespace)}.{name(other)}"


@dataclass(frozen=True)
class Server:
    version: str
    namespace: str | None
    """Where a new table goes."""
    user: str
    text_config: str
    pgvector: str | None = field(repr=False)
    """The extension's quoted schema, which need not be on the search path."""
    may_use_pgvector: bool = True

    def grant(self, what: str) -> str:
        """The SQL that gives this login a privilege or a role, and the use of pgvector if it lacks that too."""
        wanted = [what] if self.may_use_pgvector else [what, f"USAGE ON SCHEMA {self.pgvector}"]
        return " ".join(f"GRANT {each} TO {name(self.user)};" for each in wanted)


def mark_of(table: str) -> str:
    """SQL for a text that changes with the table's identity, comment and row security.

    The comment describes a table of ours in full, and this is quicker to plan than `shape_of`.
    """
    comment = f"SELECT md5(description) FROM pg_description WHERE objoid = {table} AND objsubid = 0 LIMIT 1"
    return f"concat({table}::oid, row_security_active({table}), ({comment}))"


def shape_of(table: str) -> str:
    """As `mark_of`, but it changes with the columns and indexes too."""
    return (
        f"(SELECT md5(string_agg(concat_ws(' ', '', attname, atttypid, atttypmod), '' ORDER BY attnum) "
        f"|| ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = {table} AND indisvalid ORDER BY 1)::text) "
        f"|| {mark_of(table)} FROM pg_attribute WHERE attrelid = {table})"
    )


_SERVER = """
SELECT current_setting('server_version_num')::int, current_setting('server_encoding'), current_schema()::text,
  current_user::text, current_setting('default_text_search_config'), extversion,
  (SELECT nspname::text FROM pg_namespace WHERE oid = extnamespace),
  has_schema_privilege(extnamespace, 'USAGE') IS NOT FALSE
FROM (SELECT) one LEFT JOIN pg_extension ON extname = 'vector'"""
_TABLE = f"""
SELECT json_build_object(
  'namespace', n.nspname, 'name', c.relname, 'kind', c.relkind, 'oid', c.oid::bigint, 'shape', {shape_of("c.oid")},
  'mark', {mark_of("c.oid")}, 'comment', coalesce(obj_description(c.oid, 'pg_class'), ''),
  'owner', pg_get_userbyid(relowner), 'row_security', row_security_active(c.oid),
  'may_maintain', pg_has_role(relowner, 'USAGE') OR pg_has_role('pg_database_owner', 'USAGE')
    OR CASE WHEN current_setting('server_version_num')::int >= 170000 THEN has_table_privilege(c.oid, 'MAINTAIN')
      ELSE FALSE END,
  'columns', ARRAY(
    SELECT json_build_array(attname,
      CASE WHEN 'e' IN (b.typtype, t.typtype) THEN 'enum' ELSE coalesce(b.typname, t.typname) END,
      greatest(atttypmod, t.typtypmod), attnotnull, pg_get_expr(adbin, adrelid), attgenerated <> '', attidentity <> '')
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_type b ON b.oid = t.typbasetype
      LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
  'triggers', ARRAY(SELECT encode(tgargs, 'hex') FROM pg_trigger
    WHERE tgrelid = c.oid AND tgfoid = 'pg_catalog.tsvector_update_trigger'::regproc AND tgenabled <> 'D'),
  'indexes', ARRAY(
    SELECT json_build_array(amname,
      ARRAY(SELECT pg_get_indexdef(indexrelid, k, false) FROM generate_series(1, indnkeyatts) k),
      (SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = indkey[0]),
      opcname, indisunique AND indimmediate, indisprimary)
    FROM pg_index JOIN pg_opclass o ON o.oid = indclass[0] JOIN pg_am a ON a.oid = opcmethod
    WHERE indrelid = c.oid AND indisvalid AND indpred IS NULL ORDER BY indexrelid))::text
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass($1::text)"""

SERVER_QUERY = Statement(_SERVER)


def table_query(namespace: str | None, table: str) -> Statement:
    return Statement(_TABLE, [name(table) if namespace is None else f"{name(namespace)}.{name(table)}"])


def read_server(row: Sequence[Any]) -> Server:
    number, encoding, namespace, user, text_config, pgvector, its_namespace, may_use = row
    version = f"{number // 10_000}.{number % 10_000}"
    if number < _OLDEST:
        raise UnsupportedError(f"The driver needs PostgreSQL 14 or later, and this is {version}.")
    if encoding != "UTF8":
        raise UnsupportedError(f"The driver needs a database in UTF8, and this one is in {encoding}.")
    if pgvector and tuple(map(int, re.findall(r"\d+", pgvector))) < _OLDEST_PGVECTOR:
        raise UnsupportedError(
            f"The driver needs pgvector 0.8 or later, and this is {pgvector}. Run: ALTER EXTENSION vector UPDATE;"
        )
    return Server(version, namespace, user, text_config, its_namespace and name(its_namespace), may_use)


def read_table(text: str) -> Table:
    found = orjson.loads(text)
    columns = {row[0]: Column(*row) for row in found.pop("columns")}
    indexes = [TableIndex(*row) for row in found.pop("indexes")]
    arguments = [bytes.fromhex(trigger).decode().split("\0")[:-1] for trigger in found.pop("triggers")]
    triggers = {each[0]: each[1:] for each in arguments if len(each) > 2 and columns.keys() >= {*each[2:]}}
    return Table(columns=columns, indexes=indexes, text_triggers=triggers, **found)

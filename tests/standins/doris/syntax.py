"""Tokens, expressions and SELECT, for the stand-in. Whatever it does not know is a syntax error."""

import re
from dataclasses import dataclass, field
from decimal import Decimal

from tests.standins.doris.values import INTEGER_BITS, OTHERS, STRINGS, Refused, Type

_TOKEN = re.compile(
    r"""\s*+(?:
      (?P<string>'(?:[^'\\]++|\\.|'')*+'|"(?:[^"\\]++|\\.|"")*+")
    | (?P<name>`(?:[^`]++|``)*+`)
    | (?P<number>\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)
    | (?P<word>(?:@@)?[^\W\d]\w*)
    | (?P<comment>--[^\n]*|/\*(?!\+).*?\*/)
    | (?P<mark>/\*\+|\*/|<=|>=|!=|<>|\S))""",
    re.X | re.S,
)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "0": "\0", "Z": "\x1a", "%": "\\%", "_": "\\_"}
_CLAUSES = {"FROM", "WHERE", "GROUP", "ORDER", "LIMIT", "UNION", "SELECT", "JOIN", "AS", "AND", "OR"}
_TYPE_ALIASES = {"string": "text", "integer": "int", "jsonb": "json", "datetimev2": "datetime"}


def statements_of(query):
    ends = [found.end() for found in _TOKEN.finditer(query) if found["mark"] == ";"] if ";" in query else []
    return [part for start, end in zip([0, *ends], [*ends, None], strict=True) if (part := query[start:end]).strip()]


@dataclass
class Node:
    op: str
    args: tuple = ()
    value: object = None

    def find(self, op, value=None):
        own = [self] if self.op == op and value in (None, self.value) else []
        return own + [found for arg in self.args for found in arg.find(op, value)]


@dataclass
class Select:
    items: list = field(default_factory=list)  # (expression, name)
    source: object = None  # (database, table), or the SELECTs of a derived table's UNION ALL
    where: Node | None = None
    group: list = field(default_factory=list)
    order: list = field(default_factory=list)  # (expression, descending)
    limit: int | None = None
    offset: int = 0
    exploded: tuple | None = None  # (array, name) of a LATERAL VIEW


class Parser:
    def __init__(self, sql, *, backslash_escapes=True):
        self.tokens = [(m.lastgroup, m[m.lastgroup]) for m in _TOKEN.finditer(sql) if m.lastgroup != "comment"]
        self.keys = [text.upper() if kind in ("word", "mark") else None for kind, text in self.tokens] + ["<EOF>"]
        self.tokens.append(("end", "<EOF>"))
        self.at = 0
        self.hints = {}
        self.named = {}  # The queries of WITH.
        self.backslash_escapes = backslash_escapes

    def take(self, *words):
        found = tuple(self.keys[self.at : self.at + len(words)]) == words
        self.at += len(words) * found
        return found

    def one_of(self, *words):
        return next((word for word in words if self.take(word)), None)

    def need(self, *words):
        if not self.take(*words):
            self.fail()

    def fail(self):
        raise Refused(f"mismatched input '{self.tokens[self.at][1][:40]}'")

    def token(self, *kinds):
        kind, text = self.tokens[self.at]
        if kind not in kinds:
            self.fail()
        self.at += 1
        return text

    def end(self):
        self.take(";")
        self.token("end")

    def name(self):
        if self.keys[self.at] in _CLAUSES:
            self.fail()
        text = self.token("name", "word")
        return text[1:-1].replace("``", "`") if text[0] == "`" else text

    def table(self):
        first = self.name()
        return (first, self.name()) if self.take(".") else (None, first)

    def string(self):
        text = self.token("string")
        body = text[1:-1].replace(text[0] * 2, text[0])  # Doris undoes doubled quotes first, then backslashes.
        return re.sub(r"(?s)\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), body) if self.backslash_escapes else body

    def integer(self):
        return int(self.token("number"))

    def series(self, read):
        items = [read()]
        while self.take(","):
            items.append(read())
        return items

    def enclosed(self, read):
        self.need("(")
        items = self.series(read)
        self.need(")")
        return items

    def assignment(self):
        name = self.name().lower()
        self.need("=")
        return name, self.unary().value

    def type(self):
        name = self.token("word").lower()
        name = _TYPE_ALIASES.get(name, name)
        if name not in (*INTEGER_BITS, *STRINGS, *OTHERS):
            raise Refused(f"mismatched input '{name}'")
        if name == "array":
            self.need("<")
            item = self.type()
            self.need(">")
            return Type(name, item=item)
        return Type(name, tuple(self.enclosed(self.integer)) if self.keys[self.at] == "(" else ())

    def query(self):
        if self.take("WITH"):
            name = self.name()
            self.need("AS", "(")
            self.named[None, name] = self.query()
            self.need(")")
        selects = [self.select()]
        while self.take("UNION", "ALL"):
            selects.append(self.select())
        return selects

    def select(self):
        if self.take("("):
            select = self.select()
            self.need(")")
            return select
        self.need("SELECT")
        if self.take("/*+", "SET_VAR"):
            self.hints.update(self.enclosed(self.assignment))
            self.need("*/")
        select = Select(self.series(self.item))
        if self.take("FROM", "("):
            select.source = self.query()
            self.need(")")
            self.take("AS")
            if self.tokens[self.at][0] not in ("word", "name") or self.keys[self.at] in _CLAUSES:
                raise Refused("Every derived table must have its own alias")
            self.name()
        elif self.take("FROM"):
            select.source = self.named.get(table := self.table(), table)
        if self.take("LATERAL", "VIEW", "EXPLODE"):
            (array,), _ = self.enclosed(self.expression), self.name()
            self.need("AS")
            select.exploded = array, self.name()
        if self.take("WHERE"):
            select.where = self.expression()
        if self.take("GROUP", "BY"):
            select.group = self.series(self.expression)
        if self.take("ORDER", "BY"):
            select.order = self.series(self.sort_key)
        if self.take("LIMIT"):
            select.limit = self.integer()
            select.offset = self.integer() if self.take("OFFSET") else 0
        return select

    def item(self):
        node = self.expression()
        return node, self.name() if self.take("AS") else str(node.value)

    def sort_key(self):
        key, descending = self.expression(), self.one_of("ASC", "DESC") == "DESC"
        # Doris puts nulls first when it sorts upwards, and last when it sorts downwards.
        return Node("nulls_last", (key,)) if self.take("NULLS", "LAST") and not descending else key, descending

    def expression(self):
        return self.joined("OR", lambda: self.joined("AND", self.predicate))

    def joined(self, word, read):
        parts = [read()]
        while self.take(word):
            parts.append(read())
        return Node(word.lower(), tuple(parts)) if len(parts) > 1 else parts[0]

    def predicate(self):
        if self.take("NOT"):
            return Node("not", (self.predicate(),))
        left = self.sum()
        if self.keys[self.at] in (",", ")"):
            return left
        if sign := self.one_of("=", "!=", "<>", "<", "<=", ">", ">="):
            return Node("compare", (left, self.sum()), sign)
        if mode := self.one_of("MATCH_ANY", "MATCH_ALL"):
            return Node("match", (left, self.sum()), mode)
        if self.take("IS"):
            negated = self.take("NOT")
            self.need("NULL")
            node = Node("is_null", (left,))
        elif self.keys[self.at : self.at + 3] == ["IN", "(", "SELECT"]:
            self.need("IN")
            return Node("in_query", (left,), [self.select()])
        elif (negated := self.take("NOT", "IN")) or self.take("IN"):
            node = Node("in", (left, *self.enclosed(self.sum)))
        else:
            return left
        return Node("not", (node,)) if negated else node

    def sum(self):
        return self.chain(("+", "-"), lambda: self.chain(("*", "/"), self.unary))

    def chain(self, signs, read):
        node = read()
        while self.keys[self.at] in signs:
            sign = self.token("mark")
            node = Node("arithmetic", (node, read()), sign)
        return node

    def unary(self):
        kind, text = self.tokens[self.at]
        if kind == "string":
            return Node("literal", value=self.string())
        if kind == "number" or self.take("-"):
            digits = ("" if kind == "number" else "-") + self.token("number")
            # Even with an exponent, a literal is DECIMAL and not DOUBLE.
            return Node("literal", value=int(digits) if digits.lstrip("-").isdigit() else Decimal(digits))
        if word := self.one_of("NULL", "TRUE", "FALSE"):
            return Node("literal", value={"NULL": None, "TRUE": True, "FALSE": False}[word])
        if self.take("[", "]"):
            return Node("literal", value=[])
        if self.take("["):
            items = self.series(self.unary)
            if any(item.op != "literal" for item in items):  # The grammar has only constants in brackets.
                raise Refused("mismatched input '('")
            self.need("]")
            return Node("literal", value=[item.value for item in items])
        if self.take("*"):
            return Node("star")
        if text.startswith("@@"):
            return Node("variable", value=self.token("word")[2:].lower())
        return self.compound()

    def branches(self):
        test = self.expression()
        self.need("THEN")
        then = self.expression()
        otherwise = self.branches() if self.take("WHEN") else self.expression() if self.take("ELSE") else NULL
        return Node("call", (test, then, otherwise), "if")

    def compound(self):
        if self.take("("):
            node = self.expression()
        elif op := self.one_of("CAST", "TRY_CAST"):
            self.need("(")
            operand = self.expression()
            self.need("AS")
            node = Node(op.lower(), (operand,), self.type())
        elif self.take("CASE", "WHEN"):
            node = self.branches()
            self.need("END")
            return node
        elif self.take("COUNT", "(", "DISTINCT"):
            node = Node("call", (self.expression(),), "count_distinct")
        elif self.take("ROW_NUMBER", "(", ")", "OVER", "(", "ORDER", "BY"):
            node = Node("row_number", *zip(*self.series(self.sort_key), strict=True))
        else:
            name = self.name().lower() if self.keys[self.at + 1 : self.at + 2] == ["("] else None
            if name is None:
                return Node("column", value=self.name())
            return Node("call", () if self.take("(", ")") else tuple(self.enclosed(self.expression)), name)
        self.need(")")
        return node


NULL = Node("literal")

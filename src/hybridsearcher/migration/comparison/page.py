"""The report as one HTML page.

Text reaches the page only as the text of a tree's element, or as JSON that the script puts into text nodes. The
page's own policy allows its one style and one script, and no request of any kind.
"""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from hybridsearcher.migration.comparison.excerpts import Excerpts
from hybridsearcher.migration.comparison.experiments import described
from hybridsearcher.migration.comparison.figures import Figures, SideSummary
from hybridsearcher.migration.comparison.tables import Table, counted
from hybridsearcher.migration.comparison.wording import requirements
from hybridsearcher.schema import Id

_SIGNS = {"passed": "✓", "failed": "✕", "inconclusive": "?"}


def render(
    figures: Figures, status: str, headline: str, reasons: Sequence[str], notes: Sequence[str], tables: Sequence[Table]
) -> str:
    style, script = (files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    html = Element("html", lang="en")
    head = _add(html, "head")
    _add(head, "meta", charset="utf-8")
    policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; base-uri 'none'"
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": policy})
    _add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add(head, "title", f"{headline} Search comparison")
    _add(head, "style", style)
    body = _add(html, "body")
    main = _add(body, "main")

    verdict = _add(main, "header", css=f"verdict {status}")
    _add(verdict, "h1", f"{_SIGNS[status]} {headline}")
    for reason in reasons:
        _add(verdict, "p", reason)
    facts = _add(verdict, "dl")
    for label, fact in _facts(figures).items():
        _add(facts, "dt", label)
        _add(facts, "dd", fact)
    _add_list(main, "How the set-ups differ", figures.differences)

    plot = _add(main, "section", id="plot")
    _add(plot, "h2", "Change per query")
    _add(plot, "noscript", "The plot and the rankings need JavaScript.")
    grid = _add(main, "div", css="tables")
    for table in tables:
        _add_table(grid, table)
    _add_list(main, "Notes", notes)
    _add(_add(main, "section", id="queries"), "h2", "Queries, worst first")

    # With no "<" left, nothing in the data can end its element.
    data = json.dumps(_data(figures), ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
    _add(body, "script", data, type="application/json", id="data")
    _add(body, "script", script)
    page = f"<!DOCTYPE html>\n{tostring(html, encoding='unicode', method='html')}\n"
    return page.encode(errors="backslashreplace").decode()  # A file's name can hold bytes that are not UTF-8.


def _facts(figures: Figures) -> dict[str, str]:
    """What was compared, when, and by which rules."""
    judged = f"{len(figures.qrels):,} with judgements" if figures.qrels else "no judgements"
    return {
        "Old": _side(figures.old),
        "New": _side(figures.new),
        "Compared": f"the top {figures.k} of {counted(len(figures.queries))} · {judged}",
        "To pass": " · ".join(requirements(figures)),
        "Date": f"{figures.date:%Y-%m-%d %H:%M} UTC",
    }


def _side(side: SideSummary) -> str:
    documents = side.documents is not None and f"{side.documents:,} document{'' if side.documents == 1 else 's'}"
    return " · ".join(part for part in (side.name, side.engine, documents) if part)


def _add(parent: Element, tag: str, text: str | None = None, *, css: str = "", **attributes: str) -> Element:
    element = SubElement(parent, tag, {**attributes, "class": css} if css else attributes)
    element.text = text
    return element


def _add_list(parent: Element, title: str, lines: Sequence[str]) -> None:
    if lines:
        section = _add(parent, "section")
        _add(section, "h2", title)
        items = _add(section, "ul")
        for line in lines:
            _add(items, "li", line)


def _add_table(parent: Element, table: Table) -> None:
    section = _add(parent, "section")
    _add(section, "h2", table.title)
    element = _add(_add(section, "div", css="scrolls", tabindex="0"), "table")
    header = _add(_add(element, "thead"), "tr")
    for name in table.headers:
        _add(header, "th", name, scope="col")
    rows = _add(element, "tbody")
    for label, *values in table.rows:
        row = _add(rows, "tr")
        _add(row, "th", str(label), scope="row")
        for value in values:
            _add(row, "td", "–" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value))
    _add(section, "p", table.legend, css="faint")


def _hash(content: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"


def _data(figures: Figures) -> dict[str, Any]:
    """Documents are listed once, and named everywhere else by their number in that list."""
    ids = dict.fromkeys(key for query in figures.queries for key in (*query.old, *query.new))
    numbers = {key: number for number, key in enumerate(ids)}
    queries = []
    for query in figures.queries:
        grades = figures.qrels.get(query.id, {})
        queries.append(
            {
                "id": query.id,
                "text": query.text,
                "old": [numbers[key] for key in query.old],
                "new": [numbers[key] for key in query.new],
                "relevant": [numbers[key] for key in {*query.old, *query.new} if grades.get(str(key), 0) > 0],
                "overlap": query.overlap,
                "rbo": query.rbo and round(query.rbo, 6),
                "ndcg": query.ndcg_change and round(query.ndcg_change, 6),
                "blame": query.blame and described(query.blame),
                "emptyLegs": query.empty_legs,
                "evidence": query.evidence,
            }
        )
    return {
        "k": figures.k,
        "judged": bool(figures.qrels),
        "ids": list(ids),
        **_texts(figures.excerpts, list(ids)),
        "altered": [numbers[key] for key in figures.excerpts.altered],
        "missing": [numbers[key] for key in figures.missing],
        "queries": queries,
    }


def _texts(excerpts: Excerpts, ids: Sequence[Id]) -> dict[str, Any]:
    """A side with no text at all is null. To keep the page small, so is a new text that equals the old."""
    old, new = excerpts.old, excerpts.new
    return {
        "oldTexts": None if old is None else [old.get(key, "") for key in ids],
        "newTexts": None
        if new is None
        else [None if old and old.get(key, "") == new.get(key, "") else new.get(key, "") for key in ids],
    }

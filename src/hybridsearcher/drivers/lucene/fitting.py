"""Cutting a blueprint down to what one cluster accepts, with a loss for each cut.

Which field types, options and analysers a cluster has depends on its engine, version, plugins and files. So no table
here says: each piece is tried in a simulated index template, which checks what creating an index would and stores
nothing.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from hybridsearcher.drivers.lucene.failures import RefusedError, reason_of
from hybridsearcher.drivers.lucene.http import Http, Json, encode
from hybridsearcher.drivers.lucene.portable import Blueprint
from hybridsearcher.drivers.steps import NextBatch, Steps
from hybridsearcher.errors import AuthError, EngineUnavailableError, InvalidInputError, UnsupportedError

_UNCHECKED = (
    "This login may not simulate an index template, so what the target lacks could not be listed. If it lacks a field "
    "type or an analyser of the source, creating the index fails and names it."
)
_PRIORITY = 987_654_321  # A template may not overlap another of the same priority.
_REQUIRED = ("type", "dims", "dimension", "scaling_factor", "relations", "metrics", "default_metric")
_STAND_INS = {"rank_features": "sparse_vector", "match_only_text": "text", "semantic_text": "text"}
_STAND_INS |= dict.fromkeys(("wildcard", "version", "constant_keyword"), "keyword")
_STORED_ONLY = {"type": "object", "enabled": False}
_CHAINS = ("index.analysis.analyzer.", "index.analysis.normalizer.")


def fit(blueprint: Blueprint) -> Steps[Blueprint]:
    fitting = _Fitting(blueprint)
    try:
        if (yield from fitting.refusal({}, {})) is None:
            if (yield from fitting.refusal(blueprint.settings, blueprint.mappings)) is not None:
                return (yield from fitting.piece_by_piece())
            return blueprint
    except (AuthError, UnsupportedError):
        pass
    blueprint.lose(_UNCHECKED)
    return blueprint


class _Fitting:
    def __init__(self, wanted: Blueprint) -> None:
        self._wanted, self._kept = wanted, Blueprint(losses=list(wanted.losses))
        self._answers: dict[bytes, str | None] = {}

    def refusal(self, settings: Json, mappings: Json) -> Steps[str | None]:
        """The engine's reason for refusing an index with these, if it would."""
        template = {"settings": settings, "mappings": mappings}
        body = encode({"index_patterns": ["hybridsearcher-trial"], "priority": _PRIORITY, "template": template})
        if body not in self._answers:
            yield NextBatch()
            try:
                yield Http("POST", "/_index_template/_simulate?filter_path=error,status", body)
                self._answers[body] = None
            except RefusedError as error:
                self._answers[body] = reason_of(error.detail).rpartition("; ")[2]
            except (InvalidInputError, EngineUnavailableError) as error:  # Some mappers fail with an HTTP 500.
                if isinstance(error, EngineUnavailableError) and "HTTP 500" not in str(error):
                    raise
                self._answers[body] = str(error)
        return self._answers[body]

    def piece_by_piece(self) -> Steps[Blueprint]:
        groups: dict[str, Json] = defaultdict(dict)
        for setting, value in self._wanted.settings.items():
            groups[_group_of(setting)][setting] = value
        sorting = groups.pop("index.sort", {})  # It names fields, so it waits for them.
        for group in sorted(
            groups, key=lambda name: (name.startswith(_CHAINS), name.startswith("index.analysis"), name)
        ):
            yield from (self._add_chain if group.startswith(_CHAINS) else self._add_settings)(group, groups[group])
        self._kept.mappings = yield from self._root(self._wanted.mappings)
        if sorting:
            yield from self._add_settings("index.sort", sorting)
        return self._kept

    def _add_settings(self, group: str, settings: Json) -> Steps[None]:
        kept = self._kept
        if (reason := (yield from self.refusal(kept.settings | settings, kept.mappings))) is None:
            kept.settings |= settings
        else:
            kept.lose(f"The target refuses {group}, which is left out ({reason}).")

    def _add_chain(self, group: str, settings: Json) -> Steps[None]:
        """An analyser keeps those of its steps that the target has."""
        kept = self._kept
        if (yield from self.refusal(kept.settings | settings, {})) is None:
            kept.settings |= settings
            return
        lists = {name: settings.get(name, []) for name in (f"{group}.char_filter", f"{group}.filter")}
        chain = {name: value for name, value in settings.items() if name not in lists}
        if (reason := (yield from self.refusal(kept.settings | chain, {}))) is not None:
            kept.lose(f"The target refuses {group}, so the standard analyser's words take its place ({reason}).")
            chain = {f"{group}.type": "custom", f"{group}.tokenizer": "standard", f"{group}.filter": ["lowercase"]}
            lists = {}
        for name, steps in lists.items():
            for step in [steps] if isinstance(steps, str) else steps:
                longer = chain | {name: [*chain.get(name, ()), step]}
                if (yield from self.refusal(kept.settings | longer, {})) is None:
                    chain = longer
                else:
                    kept.lose(f"{group} loses its step {step!r}, so text searches that use it will differ.")
        yield from self._add_settings(group, chain)

    def _root(self, wanted: Json) -> Steps[Json]:
        root: Json = {"properties": (yield from self._fields(wanted.get("properties", {}), "", "properties"))}
        for name, value in wanted.items():
            if name == "dynamic_templates":
                for template in value:
                    root = yield from self._with(
                        root, name, [*root.get(name, ()), template], f"template {min(template)!r}"
                    )
            elif name != "properties":
                root = yield from self._with(root, name, value, name)
        return root

    def _with(self, root: Json, name: str, value: Any, what: str) -> Steps[Json]:
        if (reason := (yield from self.refusal(self._kept.settings, root | {name: value}))) is None:
            return root | {name: value}
        self._kept.lose(f"The target refuses the mapping's {what}, which is left out ({reason}).")
        return root

    def _fields(self, wanted: Json, prefix: str, part: str) -> Steps[Json]:
        fields = {}
        for name, entry in wanted.items():
            if (fitted := (yield from self._field(entry, prefix + name))) is not _STORED_ONLY or part == "properties":
                fields[name] = fitted
        return fields

    def _field(self, wanted: Json, path: str) -> Steps[Json]:
        if wanted.get("type") == "alias" or (yield from self._field_refusal(wanted)) is None:
            return wanted
        entry = {name: wanted[name] for name in _REQUIRED if name in wanted}
        if (reason := (yield from self._field_refusal(entry))) is not None:
            kind = wanted.get("type", "object")
            entry = {"type": _STAND_INS.get(kind)}
            if kind not in _STAND_INS or (yield from self._field_refusal(entry)) is not None:
                self._kept.lose(f"The {kind} field {path!r} is kept in _source, and cannot be searched ({reason}).")
                return _STORED_ONLY
            self._kept.lose(f"The target has no {kind} type, so {path!r} is a {entry['type']} field.")
        # In this order, an analyser comes before the search analyser that needs it.
        for option in sorted(wanted.keys() - {*_REQUIRED, "properties", "fields"}):
            if (reason := (yield from self._field_refusal(entry | {option: wanted[option]}))) is None:
                entry[option] = wanted[option]
            else:
                self._kept.lose(f"The field {path!r} loses its {option} ({reason}).")
        for part in wanted.keys() & {"properties", "fields"}:
            entry[part] = yield from self._fields(wanted[part], f"{path}.", part)
        return entry

    def _field_refusal(self, entry: Json) -> Steps[str | None]:
        return self.refusal(self._kept.settings, {"properties": {"field": entry}})


def _group_of(setting: str) -> str:
    """The analyser, filter or similarity that a setting belongs to. Its settings are kept or dropped together."""
    parts = setting.split(".")
    return ".".join(parts[: {"analysis": 4, "similarity": 3, "sort": 2}.get(parts[1], len(parts))])

"""An index's definition in the other engine's words, as far as that is known without asking a server."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import Version

_SIMILARITIES = {"l2": "l2_norm", "cosinesimil": "cosine", "innerproduct": "max_inner_product", "hamming": "l2_norm"}
# `dot_product` holds unit vectors only, and scores them as a cosine.
_SPACES = {"l2_norm": "l2", "cosine": "cosinesimil", "dot_product": "cosinesimil", "max_inner_product": "innerproduct"}
_GRAPH = ("m", "ef_construction")
_TYPES = {
    "elasticsearch": {"flat_object": "flattened", "xy_point": "point", "xy_shape": "shape"},
    "opensearch": {
        "flattened": "flat_object",
        "point": "xy_point",
        "shape": "xy_shape",
        "sparse_vector": "rank_features",
    },
}
_KEPT = (
    *(
        "analysis.",
        "analyze.",
        "similarity.",
        "sort.",
        "query.",
        "highlight.",
        "max_",
        "mapping.",
        "codec",
        "gc_deletes",
    ),
    *("number_of_", "auto_expand_replicas", "routing_partition_size", "refresh_interval"),
)
"""Settings that decide what a search finds, or how the index is laid out."""
_ONLY_OPENSEARCH = ("knn", "search.concurrent")
_LEFT = (
    *("uuid", "version.", "creation_date", "provided_name", "history.", "resize.", "verified_", "routing.", "blocks."),
    *("replication.", "remote_store.", "soft_deletes.", "hidden", "priority", "mapping.exclude_source_vectors"),
    *("knn.derived_source", *_ONLY_OPENSEARCH),
)
"""Settings about the source's own life, which a new index does not miss."""


@dataclass(frozen=True)
class Definition:
    """An index, or the indexes behind an alias, as their engine describes them."""

    engine: str
    name: str
    members: Mapping[str, Json]


@dataclass
class Blueprint:
    """The body that creates a like index, and what that index will lack."""

    settings: Json = field(default_factory=dict)
    mappings: Json = field(default_factory=dict)
    losses: list[str] = field(default_factory=list)

    def lose(self, sentence: str) -> None:
        if sentence not in self.losses:
            self.losses.append(sentence)


def translate(source: Definition, engine: str, version: Version) -> Blueprint:
    """Behind an alias, the newest index gives the settings, and every index gives its fields."""
    blueprint = Blueprint()
    members = sorted(source.members.values(), key=lambda member: int(member["settings"].get("index.creation_date", 0)))
    mappings: Json = {}
    for member in members:
        mappings = _joined(mappings, member["mappings"], "", blueprint)
        analysis = {name: value for name, value in blueprint.settings.items() if name.startswith("index.analysis.")}
        blueprint.settings = analysis | _settings(member["settings"], source.engine == engine, blueprint)
    mappings.pop("_data_stream_timestamp", None)
    same = source.engine == engine
    blueprint.mappings = mappings if same else _Fields(engine, members[-1]["settings"], blueprint).root(mappings)

    # Vectors that are rebuilt from the graph would not read back as they were written.
    if engine == "elasticsearch" and version >= (9, 2):
        blueprint.settings["index.mapping.exclude_source_vectors"] = False
    if engine == "opensearch" and has_type(blueprint.mappings, "knn_vector"):
        blueprint.settings |= {} if same else {"index.knn": True}
        blueprint.settings |= {"index.knn.derived_source.enabled": False} if version >= (2, 19) else {}
    if aliases := sorted({alias for member in members for alias in member.get("aliases", ())}):
        blueprint.lose(f"The aliases are not created ({', '.join(aliases)}). Add them to the target at the cut-over.")
    return blueprint


def has_type(mapping: Json, kind: str) -> bool:
    return mapping.get("type") == kind or any(has_type(inner, kind) for inner in mapping.get("properties", {}).values())


def _settings(given: Json, same_engine: bool, blueprint: Blueprint) -> Json:
    kept = {}
    for setting, value in given.items():
        name = setting.removeprefix("index.")
        if same_engine and name.startswith(_ONLY_OPENSEARCH) and "derived_source" not in name:
            kept[setting] = value
        elif name.startswith(_LEFT) or value in (None, "_none"):
            continue
        elif name.startswith(_KEPT):
            kept[setting] = value
        elif name.endswith("_pipeline"):
            blueprint.lose(f"The pipeline {value!r} ({setting}) is not copied. Add it to the target after the copy.")
        else:
            blueprint.lose(f"The setting {setting} is not copied.")
    return kept


def _joined(older: Json, newer: Json, path: str, blueprint: Blueprint) -> Json:
    """Two indexes' mappings of one field, or of the root."""
    own = [{name: value for name, value in side.items() if name != "properties"} for side in (older, newer)]
    if path and own[0] != own[1]:
        blueprint.lose(f"The alias's indexes map {path!r} differently. The target maps it as the newest does.")
    if "properties" not in older or older.get("type") != newer.get("type"):
        return dict(newer)
    properties = dict(older["properties"])
    for name, entry in newer.get("properties", {}).items():
        inner = f"{path}.{name}".lstrip(".")
        properties[name] = _joined(properties[name], entry, inner, blueprint) if name in properties else entry
    return newer | {"properties": properties}


@dataclass
class _Fields:
    """Rewrites the other engine's mappings for `engine`."""

    engine: str
    settings: Json
    blueprint: Blueprint

    def root(self, mappings: Json) -> Json:
        root = self._entry(mappings, "")
        if templates := mappings.get("dynamic_templates"):
            root["dynamic_templates"] = [
                {name: rule | {"mapping": self._entry(rule["mapping"], name)} if "mapping" in rule else rule}
                for template in templates
                for name, rule in template.items()
            ]
        return root

    def _entry(self, entry: Json, path: str) -> Json:
        kind = entry.get("type", "")
        if kind == "knn_vector" and "dimension" in entry:
            return self._dense_vector(entry, path)
        if kind == "dense_vector" and "dims" in entry:
            return self._knn_vector(entry)
        result: dict[str, Any] = dict(entry)
        if kind in _TYPES[self.engine]:
            result["type"] = _TYPES[self.engine][kind]
        for part in result.keys() & {"properties", "fields"}:
            result[part] = {
                name: self._entry(inner, f"{path}.{name}".lstrip(".")) for name, inner in entry[part].items()
            }
        return result

    def _dense_vector(self, entry: Json, path: str) -> Json:
        method = entry.get("method", {})
        spaces = (method.get("space_type"), entry.get("space_type"), self.settings.get("index.knn.space_type"))
        space = next((space for space in spaces if space and space != "undefined"), "l2")
        element = {"binary": "bit"}.get(kind := entry.get("data_type", "float"), kind)
        vector = {"type": "dense_vector", "dims": entry["dimension"], "element_type": element}
        if space not in _SIMILARITIES:
            self.blueprint.lose(
                f"Elasticsearch has no graph for the {space} distance, so only scripts search {path!r}."
            )
            return vector | {"index": False}
        graph = {name: value for name, value in method.get("parameters", {}).items() if name in _GRAPH}
        return vector | {"index": True, "similarity": _SIMILARITIES[space], "index_options": {"type": "hnsw", **graph}}

    def _knn_vector(self, entry: Json) -> Json:
        element, similarity = entry.get("element_type", "float"), entry.get("similarity", "cosine")
        space = _SPACES.get(similarity, similarity)
        if element == "bit":
            space = "hamming"
        elif element == "byte" and similarity == "dot_product":  # Bytes need not be of unit length.
            space = "innerproduct"
        graph = {name: value for name, value in entry.get("index_options", {}).items() if name in _GRAPH}
        return {
            "type": "knn_vector",
            "dimension": entry["dims"],
            "data_type": {"bit": "binary", "byte": "byte"}.get(element, "float"),
            "method": {"name": "hnsw", "engine": "lucene", "space_type": space, "parameters": graph},
        }

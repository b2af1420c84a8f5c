"""The main job on public test collections, through the command line, with only the URL changed."""

import contextlib
import io
import json
import uuid

import pytest

from hybridsearcher import HybridSearcher
from hybridsearcher.cli import main
from hybridsearcher.models import load_embedder

pytestmark = pytest.mark.model

MODEL = "Xenova/all-MiniLM-L6-v2"
# Each engine, and how many of Cranfield's 225 queries it must fuse natively under plain RRF.
NATIVE_QUERIES = {
    "embedded": 0,
    "opensearch2": 225,
    "opensearch3": None,  # Depends on the neural-search plugin, which the packaged server lacks.
    "elasticsearch": 0,  # Its own RRF needs a paid licence.
    "milvus_lite": 225,
    "doris": 225,  # The stand-in, unless a real server is given.
    "postgresql": 225,
}
SLOW = {"opensearch3", "milvus_lite", "doris"}


def run(*arguments):
    out = io.TextIOWrapper(io.BytesIO())
    with contextlib.redirect_stdout(out):
        code = main([*map(str, arguments), "--json"])
    assert code != 2
    return code, json.loads(out.buffer.getvalue())


@pytest.fixture(scope="module", autouse=True)
def embed_each_text_once():
    """The real model makes every vector, but only for the first engine that asks."""
    embedder, known = load_embedder(MODEL), {}
    embed = embedder.embed_documents

    def embed_documents(texts):
        new = [text for text in texts if text not in known]
        known.update(zip(new, embed(new), strict=True))
        return [known[text] for text in texts]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(embedder, "embed_documents", embed_documents)
        yield


def new_url(request, engine):
    name = f"test_{uuid.uuid4().hex[:16]}"
    if engine in ("embedded", "milvus_lite"):
        folder = request.getfixturevalue("tmp_path_factory").mktemp(engine) / name
        return str(folder) if engine == "embedded" else f"milvus+lite://{folder}"
    return request.getfixturevalue(engine).url(name)


@contextlib.contextmanager
def loaded(request, engine, collection, *options):
    url = new_url(request, engine)
    assert run("load", url, collection / "corpus.jsonl", *options)[0] == 0
    yield url
    with HybridSearcher(url) as index:
        index.drop()


def ndcg(url, collection):
    code, means = run("eval", url, collection / "queries.jsonl", collection / "qrels" / "test.tsv")
    assert code == 0
    figures = {leg: metrics["ndcg@10"] for leg, metrics in means.items()}
    print(collection.name, figures)
    return figures


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=[pytest.mark.long] if name in SLOW else []) for name in NATIVE_QUERIES],
)
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def cranfield(request, engine, datasets):
    with loaded(request, engine, datasets / "cranfield", "--model", MODEL) as url:
        yield url


@pytest.fixture(scope="module")
def embedded_figures(request, datasets, embed_each_text_once):
    with loaded(request, "embedded", datasets / "cranfield", "--model", MODEL) as url:
        return ndcg(url, datasets / "cranfield")


def test_fusion_beats_both_legs_on_cranfield(engine, cranfield, datasets, embedded_figures):
    figures = ndcg(cranfield, datasets / "cranfield")
    assert figures["fused"] >= 0.39
    assert figures["fused"] > max(figures["text"], figures["dense"])
    assert figures["dense"] == pytest.approx(0.377, abs=0.01)
    assert figures["fused"] == pytest.approx(embedded_figures["fused"], abs=0.005 if engine == "postgresql" else 0.015)


def test_native_fusion_equals_local_fusion_on_cranfield(request, engine, cranfield, datasets):
    code, report = run("verify", cranfield, datasets / "cranfield" / "queries.jsonl")
    native = NATIVE_QUERIES[engine]
    if native is None:
        plugins = request.getfixturevalue(engine).call("GET", "/_cat/plugins?format=json")
        native = 225 * any("neural-search" in plugin["component"] for plugin in plugins)
    assert (code, report["status"], report["checked"]) == ((0, "passed", native) if native else (1, "inconclusive", 0))
    if engine == "opensearch2":  # A shallow window's small spread magnifies float32 rounding, which is no mismatch.
        queries = datasets / "cranfield" / "queries.jsonl"
        code, report = run("verify", cranfield, queries, "--fusion", "opensearch", "--window", 10)
        assert (code, report["checked"]) == (0, 225)


def test_japanese_is_segmented(request, engine, datasets):
    with loaded(request, engine, datasets / "jsquad", "--language", "ja") as url:
        assert ndcg(url, datasets / "jsquad")["text"] >= 0.93

"""Uses one extra for real, in an environment that has nothing else: python use_extra.py EXTRA [URL]"""

import asyncio
import os
import platform
import subprocess
import sys
from pathlib import Path

from hybridsearcher import AsyncHybridSearcher, DenseField, F, HybridSearcher, Schema, TextField

extra, url = sys.argv[1], (sys.argv[2:] or ["./index"])[0]
MODEL = "Xenova/all-MiniLM-L6-v2"


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "hybridsearcher", *arguments], check=True, stdout=subprocess.PIPE
    ).stdout


async def search_async():
    async with AsyncHybridSearcher(url) as docs:
        return await docs.search("pear", vector=[1, 0])


with HybridSearcher(url) as docs:
    docs.create(Schema({"text": TextField(), "embedding": DenseField(2), "metadata": {"team": str}}))
    docs.upsert(
        [
            {"id": "a", "text": "pear jam", "embedding": [1, 0], "metadata": {"team": "red"}},
            {"id": "b", "text": "bicycle chain", "embedding": [0, 1], "metadata": {"team": "blue"}},
        ]
    )
    assert docs.search("pear", vector=[1, 0]).ids == asyncio.run(search_async()).ids == ["a", "b"]
    assert [document["id"] for document in docs.scan(F("metadata.team") == "blue")] == ["b"]

    if extra == "none":
        assert b"fused" in command("demo").lower()
    elif extra == "eval":
        Path("queries.txt").write_text("pear\n")
        Path("qrels.txt").write_text("1 0 a 1\n")
        assert b"ndcg@10" in command("eval", url, "queries.txt", "qrels.txt", "--json")
    elif extra == "embed":
        with HybridSearcher("memory://") as embedded:
            embedded.create(Schema({"text": TextField(), "embedding": DenseField(384, source="text", model=MODEL)}))
            embedded.upsert(docs.scan(fields=["text"]))
            assert embedded.search("cycling").ids == ["b", "a"]
    elif extra == "openvino" and platform.machine() in ("x86_64", "AMD64"):
        os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
        import openvino

        assert "CPU" in openvino.Core().available_devices
    elif extra == "parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.table({"id": ["007"], "text": ["plum and pear tart"]}), "in.parquet")
        command("load", "./loaded", "in.parquet")
        assert b'"007"' in command("search", "./loaded", "plum", "--json")
    elif extra == "langchain":
        from hybridsearcher.integrations.langchain import HybridRetriever, HybridVectorStore

        assert HybridRetriever(docs=docs).invoke("pear") == HybridVectorStore(docs).get_by_ids(["a"])
    elif extra == "llama-index":
        from hybridsearcher.integrations.llama_index import HybridRetriever

        assert [node.node_id for node in HybridRetriever(docs).retrieve("pear")] == ["a"]
    elif extra == "haystack":
        from hybridsearcher.integrations.haystack import HybridRetriever

        assert [document.id for document in HybridRetriever(docs).run("pear")["documents"]] == ["a"]
    elif extra == "otel":
        from opentelemetry import trace

        tracers = []

        class Provider(trace.TracerProvider):
            def get_tracer(self, name, *_, **__):
                tracers.append(name)
                return trace.NoOpTracer()

        trace.set_tracer_provider(Provider())
        assert (docs.count(), tracers) == (2, ["hybridsearcher"])
    elif extra == "testing":
        from hybridsearcher import testing

        assert testing.__all__
    docs.drop()

"""The kit's own machinery: declarations, gaps, clean-up and the page comparison."""

import os
import subprocess
import sys

import pytest

from hybridsearcher import Hit, Hits, Plan, Query
from hybridsearcher.testing import Conformance
from hybridsearcher.testing.checks import assert_page

OUTSIDE_SUITE = """
import pathlib
import pytest
from hybridsearcher import HybridSearcher
from hybridsearcher.testing import Cases, Legs

@pytest.fixture(scope="module")
def url_for():
    return lambda name: f"sqlite://{pathlib.Path.cwd() / name}.db"

class TestOpenGap(Cases):
    native = {"milvus"}
    gaps = {"test_score_fusion_prefers_the_nearer_vector": "no such SQL"}

class TestClosedGap(Cases):
    gaps = {"test_four_rows[async]": "mended long ago"}

class TestModest(Legs):
    lacks = {"english"}

def test_nothing_is_left():
    files = list(pathlib.Path.cwd().glob("*.db"))
    assert files and not any(HybridSearcher(f"sqlite://{file}").exists() for file in files)
"""


def test_gaps_are_strict_and_a_lack_must_be_real(tmp_path):
    (tmp_path / "test_outside.py").write_text(OUTSIDE_SUITE)
    chosen = "(OpenGap and nearer) or (ClosedGap and four_rows) or stemmed or nothing_is_left"
    command = [sys.executable, "-m", "pytest", "-v", "--tb=no", "-p", "no:cacheprovider", "-k", chosen]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    report = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout
    lines = [line.split() for line in report.splitlines() if line.startswith("test_outside.py::")]
    assert {line[0].rpartition("::")[2]: line[1] for line in lines} == {
        "test_score_fusion_prefers_the_nearer_vector[sync]": "XFAIL",
        "test_score_fusion_prefers_the_nearer_vector[async]": "XFAIL",
        "test_four_rows[sync]": "PASSED",
        "test_four_rows[async]": "FAILED",
        "test_english_is_stemmed[sync]": "FAILED",
        "test_english_is_stemmed[async]": "FAILED",
        "test_nothing_is_left": "PASSED",
    }, report


@pytest.mark.parametrize("setting", [{"native": {"rff"}}, {"lacks": {"spares"}}, {"gaps": {"test_none": "why"}}])
def test_a_misspelt_declaration_is_an_error(setting):
    with pytest.raises(TypeError, match=r"rff|spares|test_none"):
        type("TestMisspelt", (Conformance,), setting)


def test_importing_the_library_leaves_the_kit_out():
    code = "import sys, hybridsearcher; assert not {'pytest', 'hybridsearcher.testing'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("page", "right"),
    [
        ({"a": 0.5, "b": 0.5, "c": 0.25, "d": 0.25}, True),
        ({"a": 0.50000003, "b": 0.50000003, "d": 0.25, "c": 0.25}, True),
        ({"b": 0.5, "a": 0.5, "c": 0.25, "d": 0.25}, False),
        ({"a": 0.50001, "b": 0.5, "c": 0.25, "d": 0.25}, False),
        ({"a": 0.5, "b": 0.5, "c": 0.25, "e": 0.25}, False),
        ({"a": 0.5, "b": 0.5, "c": 0.25}, False),
    ],
)
def test_a_page_may_differ_only_by_float32(page, right):
    fused = [("a", 0.5), ("b", 0.5), ("c", 0.25000001), ("d", 0.25), ("e", 0.1)]
    hits = Hits([Hit(key, score, {}) for key, score in page.items()], Plan("native", "native", ""), False, {})
    if right:
        assert_page(hits, fused, Query("x", limit=4))
    else:
        with pytest.raises(AssertionError):
            assert_page(hits, fused, Query("x", limit=4))

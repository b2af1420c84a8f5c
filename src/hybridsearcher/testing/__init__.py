"""The conformance kit: a pytest suite that any driver subclasses. Each test runs through both searchers.

class TestMyEngine(Conformance):
    native = frozenset({"rrf"})

    @pytest.fixture(scope="class")
    @classmethod
    def url_for(cls):
        return lambda name: f"myengine://localhost/{name}"
"""

from hybridsearcher.extras import needs_extra

with needs_extra("testing"):
    import pytest

# Before the imports below, so that a failed assertion shows its values.
pytest.register_assert_rewrite(f"{__name__}.checks", f"{__name__}.parts")

from hybridsearcher.testing.parts.cases import Cases  # noqa: E402
from hybridsearcher.testing.parts.changes import Changes  # noqa: E402
from hybridsearcher.testing.parts.documents import Documents  # noqa: E402
from hybridsearcher.testing.parts.filters import Filters  # noqa: E402
from hybridsearcher.testing.parts.fusions import Fusions  # noqa: E402
from hybridsearcher.testing.parts.legs import Legs  # noqa: E402
from hybridsearcher.testing.parts.pages import Pages  # noqa: E402
from hybridsearcher.testing.parts.quoting import Quoting  # noqa: E402
from hybridsearcher.testing.parts.scans import Scans  # noqa: E402
from hybridsearcher.testing.parts.searches import Searches  # noqa: E402
from hybridsearcher.testing.parts.texts import Texts  # noqa: E402
from hybridsearcher.testing.parts.writes import Writes  # noqa: E402
from hybridsearcher.testing.suite import Kit, Suite  # noqa: E402


class Conformance(Cases, Writes, Documents, Changes, Scans, Filters, Legs, Texts, Fusions, Pages, Quoting, Searches):
    """Every part of the kit."""


__all__ = [
    "Cases",
    "Changes",
    "Conformance",
    "Documents",
    "Filters",
    "Fusions",
    "Kit",
    "Legs",
    "Pages",
    "Quoting",
    "Scans",
    "Searches",
    "Suite",
    "Texts",
    "Writes",
]

import asyncio

import pytest

from hybridsearcher.drivers.registry import driver_class
from hybridsearcher.searcher import session
from hybridsearcher.searcher.running import deadline
from tests.core.scripted import ScriptedDriver, open_searcher


@pytest.fixture(autouse=True)
def _scripted_scheme(monkeypatch):
    monkeypatch.setattr(
        session, "driver_class", lambda name: ScriptedDriver if name == "scripted" else driver_class(name)
    )
    monkeypatch.setattr(deadline, "_FIRST_PAUSE", 0.0001)


@pytest.fixture(params=["sync", "async", "async on threads"])
def connect(request):
    """Opens a searcher on a `Script`, through each way of running steps."""
    opened = []
    with asyncio.Runner() as loop:

        def connect(script, **options):
            opened.append(open_searcher(request.param, script, loop, **options))
            return opened[-1]

        yield connect
        for docs in opened:
            docs.close()

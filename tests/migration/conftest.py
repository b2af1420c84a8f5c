import tempfile

import pytest

from hybridsearcher.drivers.embedded import EmbeddedDriver
from hybridsearcher.migration import reading


@pytest.fixture(autouse=True)
def private_temporary_folder(monkeypatch, tmp_path_factory):
    """Reports leave their files of rejected and deleted documents behind."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.getbasetemp()))


@pytest.fixture
def small_batches(monkeypatch):
    """The embedded engine then acknowledges a stream in steps that a test of a few thousand documents can see."""
    monkeypatch.setattr(EmbeddedDriver, "batch_documents", 500)


@pytest.fixture
def tiny_batches(monkeypatch):
    """The same for a copy of a few hundred."""
    monkeypatch.setattr(EmbeddedDriver, "batch_documents", 20)
    monkeypatch.setattr(reading, "BATCH", 20)

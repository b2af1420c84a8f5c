"""What a driver and its index can do, and refusing the rest by name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from hybridsearcher.capabilities import CAPABILITIES, Capability
from hybridsearcher.drivers.contract import Driver
from hybridsearcher.errors import UnsupportedError
from hybridsearcher.results import IndexInfo

_METHODS = ("create", "write", "delete", "count", "scan")


class Support:
    """The capabilities of one index, or with no index, of its driver."""

    def __init__(self, driver: Driver[Any], index: IndexInfo | None = None) -> None:
        self._engine = driver.engine
        unwritten = {name for name in _METHODS if getattr(type(driver), name) is getattr(Driver, name)}
        declared = driver.capabilities - unwritten
        if index is not None and not index.limits.sparse_vectors:
            declared -= {"sparse"}
        lacks = {
            name: f"The {driver.engine} driver cannot {meaning}."
            for name, meaning in CAPABILITIES.items()
            if name not in declared
        }
        if index is not None:
            lacks = {**({"write": index.read_only} if index.read_only else {}), **lacks, **index.lacks}
        self.lacks: Mapping[Capability, str] = lacks

    def has(self, capability: Capability) -> bool:
        return capability not in self.lacks

    def require(self, capability: Capability, what: str) -> None:
        """Refuse `what`, such as 'match="all"', unless the index has the capability."""
        if capability in self.lacks:
            raise UnsupportedError(
                f"{what} needs the capability {capability!r}, which this {self._engine} index lacks. "
                f"{self.lacks[capability]}"
            )

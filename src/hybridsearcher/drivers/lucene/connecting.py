"""The part of both drivers that reads the URL and picks a transport."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar

from hybridsearcher.drivers.contract import AsyncTransport, Driver, Target, Transport
from hybridsearcher.drivers.lucene import transport
from hybridsearcher.drivers.lucene.dialect import Dialect
from hybridsearcher.drivers.lucene.hosts import authorization, split_path
from hybridsearcher.drivers.lucene.http import Json, index_path
from hybridsearcher.drivers.lucene.index import Cluster, LuceneIndex
from hybridsearcher.drivers.lucene.vendor import Vendor
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import InvalidInputError


class HttpDriver(Driver[LuceneIndex]):
    dialect: ClassVar[Dialect]
    vendor: ClassVar[type[Vendor]]
    several_hosts = True

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        # A caller's client knows its own hosts, so the URL may then leave the host out.
        url = target.url if target.client is None else replace(target.url, host=target.url.host or "client")
        prefix, self.name = split_path(url)
        if prefix and target.client is not None:
            raise InvalidInputError("With client=, the URL names only the index. Give a path prefix to the client.")
        self.path = index_path(self.name)
        authorization(url)

    @abstractmethod
    def version(self) -> Steps[Cluster]:
        """The cluster's version alone, which needs no index."""

    @abstractmethod
    def put_index(self, cluster: Cluster, body: Json, *, guarded: bool = True) -> Steps[None]:
        """Create the index. `guarded` adds the hidden alias that writes go through."""

    def connect(self) -> Transport:
        if self.target.client is None:
            return transport.SyncTransport(self.target.url)
        if (vendor := self.vendor(self.target.client)).asynchronous:
            raise InvalidInputError("client= is an async client, which only AsyncHybridSearcher can use.")
        return transport.BorrowedTransport(self.target.url, vendor)

    def connect_async(self) -> AsyncTransport | None:
        if self.target.client is None:
            return transport.AsyncTransport(self.target.url)
        vendor = self.vendor(self.target.client)
        return transport.AsyncBorrowedTransport(self.target.url, vendor) if vendor.asynchronous else None

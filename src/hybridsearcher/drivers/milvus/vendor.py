"""Importing pymilvus, with the gRPC stubs that it ships."""

from __future__ import annotations

import os
import threading
from typing import Any, NamedTuple

from hybridsearcher.drivers.milvus.requests import Protos
from hybridsearcher.errors import UnsupportedError
from hybridsearcher.extras import needs_extra

_NO_DOTENV = "PYTHON_DOTENV_DISABLED"
_importing = threading.Lock()
_first_process: int | None = None


class Vendor(NamedTuple):
    pymilvus: Any
    grpc: Any
    protos: Protos
    stub: Any


def load(extra: str) -> Vendor:
    global _first_process
    _first_process = _first_process or os.getpid()
    if _first_process != os.getpid():
        raise UnsupportedError(
            "This process was forked from one that had already used Milvus, and gRPC does not survive a fork. "
            'Start workers with the "spawn" method, or make the first call after the fork.'
        )
    with needs_extra(extra), _importing:
        # Otherwise the import copies the nearest .env file into the environment. The switch is python-dotenv's.
        unset = _NO_DOTENV not in os.environ
        os.environ.setdefault(_NO_DOTENV, "1")
        try:
            import grpc
            import pymilvus
            from pymilvus.grpc_gen import common_pb2, milvus_pb2, milvus_pb2_grpc, schema_pb2
        finally:
            if unset:
                del os.environ[_NO_DOTENV]
    return Vendor(pymilvus, grpc, Protos(common_pb2, milvus_pb2, schema_pb2), milvus_pb2_grpc.MilvusServiceStub)

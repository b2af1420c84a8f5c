"""Stand-ins for a Milvus server and for Zilliz Cloud: gRPC proxies before Milvus Lite that record and script calls.

They show what the driver sends to a server and how it takes a server's failures, not what a server would answer.
"""

import threading
import time
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import grpc
from google.protobuf.message_factory import GetMessageClass
from pymilvus.grpc_gen import milvus_pb2, schema_pb2

_METHODS = milvus_pb2.DESCRIPTOR.services_by_name["MilvusService"].methods_by_name
_ANY_SIZE = [("grpc.max_receive_message_length", -1)]


class Call(NamedTuple):
    method: str
    request: object
    metadata: dict
    seconds_left: float


class MilvusStandIn(grpc.GenericRpcHandler):
    def __init__(self, behind, *, version="v2.6.9", credentials=None):
        self.version = version
        self.calls = []
        self.databases = set()  # Those that Lite has. Any other name reaches its default one.
        self.consistency_level = "Bounded"
        self._numbers = defaultdict(lambda: 1)
        self.stalled, self.hung_up = threading.Event(), threading.Event()
        self._scripts = defaultdict(deque)
        self._channel = grpc.insecure_channel(f"{behind.host}:{behind.port}", _ANY_SIZE)
        self._server = grpc.server(ThreadPoolExecutor(8), [self], options=_ANY_SIZE)
        if credentials:
            self.port = self._server.add_secure_port("127.0.0.1:0", credentials)
        else:
            self.port = self._server.add_insecure_port("127.0.0.1:0")

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *error):
        self._server.stop(None).wait()
        self._channel.close()

    def url(self, name, login="", query=""):
        return f"milvus://{login and login + '@'}127.0.0.1:{self.port}/{name}{query and '?' + query}"

    def seen(self, method):
        return [call.request for call in self.calls if call.method == method]

    def status_next(self, method, code, reason="scripted", *, retriable=False):
        status = {"code": code, "reason": reason, "retriable": retriable}
        self._scripts[method].append(
            lambda context, reply, forward: reply(**status) if reply.__name__ == "Status" else reply(status=status)
        )

    def abort_next(self, method, code, details="scripted"):
        self._scripts[method].append(lambda context, reply, forward: context.abort(code, details))

    def edit_next(self, method, edit):
        def script(context, reply, forward):
            edit(answer := forward())
            return answer

        self._scripts[method].append(script)

    def stall_next(self, method):
        def script(context, reply, forward):
            context.add_callback(self.hung_up.set)
            self.stalled.set()
            self.hung_up.wait(60)
            return reply()

        self._scripts[method].append(script)

    def service(self, details):
        method = _METHODS[details.method.rpartition("/")[2]]
        request_class, reply_class = GetMessageClass(method.input_type), GetMessageClass(method.output_type)

        def answer(wire, context):
            def forward():
                try:
                    call = self._channel.unary_unary(details.method)
                    return reply_class.FromString(call(request.SerializeToString(), timeout=60, metadata=database))
                except grpc.RpcError as error:
                    return context.abort(error.code(), error.details())

            metadata = dict(details.invocation_metadata)
            database = [("dbname", metadata["dbname"])] if metadata.get("dbname") in self.databases else []
            request = request_class.FromString(wire)
            self.calls.append(Call(method.name, request, metadata, context.time_remaining()))
            if self._scripts[method.name]:
                return self._scripts[method.name].popleft()(context, reply_class, forward)
            return self.reply(method.name, request, reply_class, forward)

        return grpc.unary_unary_rpc_method_handler(answer, response_serializer=reply_class.SerializeToString)

    def reply(self, method, request, reply_class, forward):
        if method == "GetVersion":
            return reply_class(version=self.version)
        if method == "CreateCollection":
            # Lite has no whitespace tokenizer. Its standard one agrees on plain words.
            schema = schema_pb2.CollectionSchema.FromString(request.schema)
            for pair in (pair for field in schema.fields for pair in field.type_params):
                pair.value = pair.value.replace('"whitespace"', '"standard"')
            request.schema = schema.SerializeToString()
        answer = forward()
        if method == "DropCollection":
            self._numbers[request.collection_name] += 1
        if method == "DescribeCollection" and not self.version.startswith("milvus_lite"):
            answer.collectionID = self._numbers[request.collection_name]
            answer.consistency_level = self.consistency_level
        return answer


class ZillizStandIn(MilvusStandIn):
    """The rules of Zilliz Cloud's Free and Serverless plans, from their documentation. The error texts are made up."""

    def __init__(self, behind, *, write_bytes_a_second=2 * 2**20):
        super().__init__(behind, version="Zilliz Cloud Vector Database(Compatible with Milvus 2.5)")
        self.throttled = 0
        self._rate, self._next_write, self._lock = write_bytes_a_second, 0.0, threading.Lock()

    def reply(self, method, request, reply_class, forward):
        searches = [request] if method == "Search" else request.requests if method == "HybridSearch" else []
        params = [*getattr(request, "rank_params", ()), *getattr(request, "query_params", ())]
        params += [pair for search in searches for pair in search.search_params]
        if any(search.nq > 10 for search in searches):
            return reply_class(status={"code": 1100, "reason": "nq must be in [1, 10]"})
        if any(pair.key in ("topk", "limit") and int(pair.value) > 1_024 for pair in params):
            return reply_class(status={"code": 1100, "reason": "topk must be in [1, 1024]"})
        if method == "Upsert":
            with self._lock:
                if (now := time.monotonic()) < self._next_write:
                    self.throttled += 1
                    return reply_class(status={"code": 8, "error_code": "RateLimit", "reason": "rate limit exceeded"})
                self._next_write = now + request.ByteSize() / self._rate
        return super().reply(method, request, reply_class, forward)

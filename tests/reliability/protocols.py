"""Just enough of each wire protocol to tell where a request starts, and to refuse one as a loaded server would."""

import re

_CHUNK = 1 << 16


class Http:
    async def from_client(self, reader):
        """The next message, and whether it is a request."""
        head = await reader.readuntil(b"\r\n\r\n")
        length = re.search(rb"(?im)^content-length: *(\d+)", head)
        return head + await reader.readexactly(int(length[1]) if length else 0), True

    async def from_server(self, reader):
        """The next bytes, and whether they belong to a reply."""
        return await reader.readexactly(1) + await reader.read(_CHUNK), True

    def refusal(self, request, status, retry_after):
        """What to send to the client, and what to the server, in place of the request."""
        kind = "rejected_execution_exception" if status == 429 else "cluster_manager_not_discovered_exception"
        body = f'{{"error": {{"type": "{kind}", "reason": "injected"}}, "status": {status}}}'
        wait = "" if retry_after is None else f"Retry-After: {retry_after}\r\n"
        head = f"HTTP/1.1 {status} Busy\r\n{wait}Content-Type: application/json\r\nContent-Length: {len(body)}"
        return f"{head}\r\n\r\n{body}".encode(), b""


class MySql(Http):
    async def from_client(self, reader):
        head = await reader.readexactly(4)
        payload = await reader.readexactly(int.from_bytes(head[:3], "little"))
        # The SET that opens a connection is part of logging in.
        return head + payload, head[3] == 0 and payload[:1] == b"\x03" and not payload.startswith(b"\x03SET ")

    def refusal(self, request, status, retry_after):
        reason = b"query waiting queue is full" if status == 429 else b"No available backend"
        payload = b"\xff" + (1105).to_bytes(2, "little") + b"#HY000errCode = 2, detailMessage = " + reason
        return len(payload).to_bytes(3, "little") + b"\x01" + payload, b""


class Postgres(Http):
    def __init__(self):
        self._greeted = False

    async def from_client(self, reader):
        """A request is a simple query, or a pipeline up to its Sync."""
        messages = b""
        while True:
            kind = await reader.readexactly(1) if self._greeted else b""
            self._greeted, size = True, await reader.readexactly(4)
            messages += kind + size + await reader.readexactly(int.from_bytes(size) - 4)
            if kind not in (b"P", b"B", b"D", b"E"):
                return messages, kind in (b"Q", b"S")

    def refusal(self, request, status, retry_after):
        fields = b"SFATAL\0C%b\0Minjected\0\0" % (b"53300" if status == 429 else b"57P03")
        return b"E" + (len(fields) + 4).to_bytes(4) + fields, b"X\0\0\0\4"


class Grpc:
    DATA, HEADERS, RST_STREAM = 0, 1, 3

    def __init__(self):
        self._greeted = False
        self._refused = set()

    async def from_client(self, reader):
        if not self._greeted:
            self._greeted = True
            return await reader.readexactly(len(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")), False
        frame = await self._read_frame(reader)
        return b"" if frame[5:9] in self._refused else frame, frame[3] == self.HEADERS

    async def from_server(self, reader):
        frame = await self._read_frame(reader)
        return frame, frame[3] == self.DATA

    def refusal(self, request, status, retry_after):
        self._refused.add(stream := request[5:9])
        code = b"8" if status == 429 else b"14"  # RESOURCE_EXHAUSTED and UNAVAILABLE
        headers = {b":status": b"200", b"content-type": b"application/grpc", b"grpc-status": code}
        block = b"".join(bytes([0, len(name), *name, len(value), *value]) for name, value in headers.items())
        # The server must still see the headers, which change the compression table that it shares with the client.
        cancel = self._frame(self.RST_STREAM, 0, stream, (8).to_bytes(4))
        return self._frame(self.HEADERS, 0b101, stream, block), request + cancel

    @staticmethod
    async def _read_frame(reader):
        head = await reader.readexactly(9)
        return head + await reader.readexactly(int.from_bytes(head[:3]))

    @staticmethod
    def _frame(kind, flags, stream, payload):
        return len(payload).to_bytes(3) + bytes([kind, flags]) + stream + payload


BY_SCHEME = {"opensearch": Http, "elasticsearch": Http, "milvus": Grpc, "doris": MySql, "postgresql": Postgres}

"""The server's half of the MySQL client protocol, as far as logging in and text queries need it."""

import struct
from hashlib import sha1

from tests.standins.doris.values import printed, wire_type

SSL = 0x800
MULTI_STATEMENTS = 0x10000
_WITH_DATABASE = 0x8
_CAPABILITIES = 0x1 | 0x4 | _WITH_DATABASE | 0x200 | 0x8000 | 0x80000  # Protocol 4.1 with authentication plugins.
_AUTOCOMMIT = struct.pack("<H", 2)
_EOF = b"\xfe\0\0" + _AUTOCOMMIT
_FULL = 0xFFFFFF


class Channel:
    def __init__(self, sock):
        self.sock = sock
        self.sequence = 0
        self.multi_statements = False

    def _exactly(self, size):
        data = bytearray()
        while len(data) < size:
            if not (piece := self.sock.recv(size - len(data))):
                raise ConnectionError
            data += piece
        return bytes(data)

    def read(self):
        header = self._exactly(4)
        self.sequence = header[3] + 1
        payload = self._exactly(int.from_bytes(header[:3], "little"))
        return payload + self.read() if len(payload) == _FULL else payload

    def framed(self, payloads):
        parts = []
        for payload in payloads:
            for start in range(0, len(payload) + 1, _FULL):
                piece = payload[start : start + _FULL]
                parts += [len(piece).to_bytes(3, "little"), bytes([self.sequence % 256]), piece]
                self.sequence += 1
        return b"".join(parts)

    def send(self, *payloads):
        self.sock.sendall(self.framed(payloads))


def _number(value):
    return bytes([value]) if value < 251 else b"\xfe" + struct.pack("<Q", value)


def _text(value):
    raw = value.encode()
    return _number(len(raw)) + raw


def greeting(salt, *, tls):
    flags = _CAPABILITIES | SSL * tls
    middle = struct.pack("<HB2sHB10x", flags & 0xFFFF, 33, _AUTOCOMMIT, flags >> 16, len(salt) + 1)
    return b"\x0a5.7.99\0\1\0\0\0" + salt[:8] + b"\0" + middle + salt[8:] + b"\0mysql_native_password\0"


def login(packet):
    """The user, the proof of the password, and the database."""
    user, _, rest = packet[32:].partition(b"\0")
    proof, rest = rest[1 : 1 + rest[0]], rest[1 + rest[0] :]
    return user.decode(), proof, rest.partition(b"\0")[0].decode() if packet[0] & _WITH_DATABASE else None


def proof(password, salt):
    once = sha1(password.encode()).digest()
    mask = sha1(salt + sha1(once).digest()).digest()
    return bytes(a ^ b for a, b in zip(once, mask, strict=True)) if password else b""


def more_follow(packets):
    """The reply to a statement that is not the last of its query."""
    assert packets[-1] == _EOF, "the stand-in takes several statements only if the earlier ones give rows"
    return [*packets[:-1], b"\xfe\0\0" + struct.pack("<H", 2 | 8)]


def ok(affected=0):
    return b"\0" + _number(affected) + b"\0" + _AUTOCOMMIT + b"\0\0"


def error(refusal):
    return b"\xff" + struct.pack("<H", refusal.code) + b"#HY000" + str(refusal).encode()


def result_set(result, *, short_floats):
    packets = [_number(len(result.names))]
    for i, name in enumerate(result.names):
        kinds = {wire_type(row[i]) for row in result.rows if row[i] is not None}
        kind = kinds.pop() if len(kinds) == 1 else 5 if 5 in kinds else 254
        packets.append(b"\3def\0\0\0" + _text(name) * 2 + struct.pack("<BHIBHB2x", 12, 33, 255, kind, 0, 0))
    rows = (b"".join(b"\xfb" if v is None else _text(printed(v, short_floats)) for v in row) for row in result.rows)
    return [*packets, _EOF, *rows, _EOF]

"""The capped server, the mock that stands behind it, and a bare HTTP client."""

import asyncio
import gzip
import json
import os
import resource
import socket
import subprocess
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from measure import PROTOCOL, Json

CAP_BYTES = 1 << 30
# The soft limit that systemd gives a service.
OPEN_FILES = 1024
Headers = dict[str, str]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def write_files(folder: Path) -> None:
    """A description with one operation, a tiny document, and two of 3,000 pages."""
    name = {"name": "name", "in": "path", "required": True}
    get = {"operationId": "get", "parameters": [name | {"schema": {"type": "string"}}]}
    description = {"openapi": "3.0.0", "paths": {"/{name}": {"get": get}}}
    info = {"info": {"title": "Mock", "version": "1"}}
    (folder / "api.json").write_text(json.dumps(description | info))
    (folder / "tiny.md").write_text("hello")
    for number in range(2):
        (folder / f"long-{number}.pdf").write_bytes(long_pdf(3000 + number))


def long_pdf(pages: int) -> bytes:
    lines = b"(some words that fill one line of a page in a long report) ' " * 55
    text = zlib.compress(b"BT /F 10 Tf 12 TL 50 760 Td " + lines + b"ET")
    kids = b" ".join(b"%d 0 R" % (5 + page) for page in range(pages))
    page = b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Count %d/Kids[%s]>>" % (pages, kids),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        b"<</Length %d/Filter/FlateDecode>>stream\n%s\nendstream" % (len(text), text),
        *[page + b"/Resources<</Font<</F 3 0 R>>>>>>"] * pages,
    ]
    file, table = bytearray(b"%PDF-1.4\n"), bytearray(b"0000000000 65535 f \n")
    for number, content in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    size = len(objects) + 1
    end = b"trailer<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF" % (size, len(file))
    return bytes(file + b"xref\n0 %d\n" % size + table + end)


def run_mock(listener: socket.socket) -> None:
    """Plays the upstream, and an issuer at which each token is its user's name."""
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)
    metadata = {"issuer": url, "introspection_endpoint": f"{url}/introspect"}
    rows = b",".join([b'{"id":1,"title":"a thing of some length"}'] * 190_000)
    bomb = gzip.compress(b"some words on a line\n" * 5_700_000)
    replies = {
        "small": ("application/json", b'{"size":"small"}'),
        "slow": ("application/json", b"[" + rows + b"]"),
        "image": ("image/png", b"\x89PNG\r\n\x1a\n" + os.urandom(3_000_000)),
        "download": ("text/plain\r\ncontent-encoding: gzip", bomb),
        ".well-known": ("application/json", json.dumps(metadata).encode()),
    }

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, KeyError):
            while True:
                start, headers = await read_head(reader)
                form = await reader.readexactly(int(headers.get("content-length", 0)))
                name = start.split()[1].split("/")[1]
                if name == "introspect":
                    user = parse_qs(form.decode())["token"][0]
                    claims = {"active": True, "sub": user, "aud": "load", "iss": url}
                    kind, body = "application/json", json.dumps(claims).encode()
                else:
                    kind, body = replies[name]
                head = f"content-type: {kind}\r\ncontent-length: {len(body)}"
                writer.write(f"HTTP/1.1 200 OK\r\n{head}\r\n\r\n".encode())
                for start_at in range(0, len(body) - 1, 1 << 16):
                    writer.write(
                        body[start_at : min(start_at + (1 << 16), len(body) - 1)]
                    )
                    await writer.drain()
                    # The light caller's requests come through this process too.
                    await asyncio.sleep(0)
                await asyncio.sleep(6 if name == "slow" else 0)
                writer.write(body[-1:])
        writer.close()

    async def listen() -> None:
        server = await asyncio.start_server(serve, sock=listener, backlog=4096)
        await server.serve_forever()

    asyncio.run(listen())


@contextmanager
def capped_server(
    binary: str, folder: Path, mock: str, port: int
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs the server under the cap. Nobody reads its stderr."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    limits = ["prlimit", f"--data={CAP_BYTES}", f"--nofile={OPEN_FILES}:{most_files}"]
    flags = f"--upstream {mock} --allow-origin {mock} --http {port} --issuer {mock}"
    sign_in = ["--audience", "load", "--client-id", "load"]
    command = [*limits, binary, "--folder", str(folder), *flags.split(), *sign_in]
    environment = os.environ | {"SLUICEGATE_CLIENT_SECRET": "for-the-mock"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as server:
        try:
            while not is_listening(port):
                if server.poll() is not None:
                    raise RuntimeError(server.communicate()[1].decode())
                time.sleep(0.02)
            yield server
        finally:
            server.kill()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def read_head(reader: asyncio.StreamReader) -> tuple[str, Headers]:
    start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    fields = (line.partition(": ") for line in lines)
    return start, {name.lower(): value for name, _, value in fields}


def message(method: str, params: Json | None = None, number: int = 1) -> Json:
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params or {}}


def call(tool: str, number: int = 1, **arguments: object) -> Json:
    return message("tools/call", {"name": tool, "arguments": arguments}, number)


def with_tasks(request: Json) -> tuple[Json, Headers]:
    """The request and its headers, from a client that takes tasks."""
    params = request["params"]
    params["_meta"] = {
        "io.modelcontextprotocol/protocolVersion": PROTOCOL,
        "io.modelcontextprotocol/clientCapabilities": {
            "extensions": {"io.modelcontextprotocol/tasks": {}}
        },
    }
    name = params.get("name") or params["taskId"]
    mirrored = {"mcp-method": request["method"], "mcp-name": name}
    return request, mirrored | {"mcp-protocol-version": PROTOCOL}


@dataclass
class Reply:
    status: int
    headers: Headers
    body: bytes

    def result(self) -> Json:
        """Raises unless the call succeeded."""
        result: Json | None = json.loads(self.body.split(b"data: ")[-1]).get("result")
        if self.status != 200 or result is None or result.get("isError"):
            raise RuntimeError(f"{self.status} {self.body[:200]!r}")
        return result


@dataclass
class Connection:
    user: str
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    def send_head(self, length: int, headers: Headers, method: str = "POST") -> None:
        own = {"authorization": f"Bearer {self.user}", "content-length": str(length)}
        lines = "".join(f"{name}: {text}\r\n" for name, text in (own | headers).items())
        self.writer.write(
            f"{method} /mcp HTTP/1.1\r\nhost: localhost\r\n{lines}\r\n".encode()
        )

    async def send(self, request: Any, headers: Headers | None = None) -> None:
        body = request if isinstance(request, bytes) else json.dumps(request).encode()
        self.send_head(len(body), headers or {})
        await self.write(body)

    async def write(self, data: bytes) -> None:
        """Writes in pieces, so that a server that does not read costs us no copy."""
        for start in range(0, len(data), 1 << 16):
            self.writer.write(data[start : start + (1 << 16)])
            await self.writer.drain()

    async def read_status(self) -> Reply:
        start, headers = await read_head(self.reader)
        return Reply(int(start.split()[1]), headers, b"")

    async def post(self, request: Any, headers: Headers | None = None) -> Reply:
        await self.send(request, headers)
        reply = await self.read_status()
        if "content-length" in reply.headers:
            size = int(reply.headers["content-length"])
            reply.body = await self.reader.readexactly(size)
            return reply
        pieces = []
        while size := int(await self.reader.readuntil(b"\r\n"), 16):
            pieces.append((await self.reader.readexactly(size + 2))[:-2])
        await self.reader.readexactly(2)
        reply.body = b"".join(pieces)
        return reply

    async def session(self, **capabilities: object) -> Headers:
        hello = {"protocolVersion": "2025-03-26", "capabilities": capabilities}
        reply = await self.post(message("initialize", hello))
        reply.result()
        return {"mcp-session-id": reply.headers["mcp-session-id"]}

    def hang_up(self) -> None:
        self.writer.transport.abort()


@dataclass
class Caller:
    user: str
    # Callers with no token are told apart by address, so each has one of its own.
    address: str
    port: int
    mock: str

    async def connect(self) -> Connection:
        streams = asyncio.open_connection(
            "127.0.0.1", self.port, local_addr=(self.address, 0)
        )
        return Connection(self.user, *await streams)

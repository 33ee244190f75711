"""Measures how `sluicegate api` grows: in memory with use, and at start-up with size."""

import argparse
import json
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from threading import Thread

from measure import (
    Command,
    Json,
    Server,
    cpu_seconds,
    peak_mib,
    print_table,
    result_of,
    serve,
)

SIZES = [500, 5_000, 20_000]
SAMPLES: Json = {
    "string": "x",
    "integer": 1,
    "number": 1,
    "boolean": True,
    "object": {},
    "array": [],
}


class Upstream(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def accept(self) -> None:
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.send_response(204)
        self.end_headers()

    do_POST = do_PUT = do_PATCH = do_DELETE = accept

    def log_message(self, format: str, *args: object) -> None:
        pass


def writes(server: Server) -> Iterator[str]:
    """The name of every operation that writes."""

    def find(**arguments: object) -> Json:
        found: Json = server.call("find_operations", **arguments)["structuredContent"]
        return found

    tags: Json = {}
    while page := find(offset=len(tags))["tags"]:
        tags |= page
    for tag, count in tags.items():
        for offset in range(0, count, 50):
            for found in find(tag=tag, limit=50, offset=offset)["operations"]:
                if found["method"] != "GET":
                    yield found["name"]


def sample(schema: Json) -> object:
    schema = schema.get("anyOf", [schema])[0]
    return schema.get("enum", [SAMPLES.get(str(schema.get("type")), "x")])[0]


def with_use(command: Command) -> list[object]:
    """Calls each write once, with a value for every argument."""
    with serve(command) as server:
        server.call("find_operations", query="create a user")
        names, sent = sorted(set(writes(server))), 0
        ready = peak_mib(server.pid)
        for name in names:
            result = result_of(
                server.request(
                    "tools/call", name="describe_operation", arguments={"name": name}
                )
            )
            listed = result["structuredContent"]["inputSchema"]["properties"]
            values = {
                key: sample(schema) for key, schema in listed.items() if key[0] != "_"
            }
            reply = server.request(
                "tools/call",
                name="write",
                arguments={"name": name, "arguments": values},
            )
            sent += not reply["result"].get("isError")
        return [len(names), sent, ready, peak_mib(server.pid)]


def interlinked(operations: int) -> Json:
    """A description whose schemas all refer to one another."""
    random, count = Random(1), operations // 2

    def link() -> Json:
        return {"$ref": f"#/components/schemas/S{random.randrange(count)}"}

    def record(index: int) -> Json:
        plain = {
            f"f{n}": {"type": "string", "description": f"Field {n} of record {index}"}
            for n in range(10)
        }
        links = {
            "a": link(),
            "b": {"type": "array", "items": link()},
            "c": {"anyOf": [link(), link()]},
        }
        return {"type": "object", "properties": plain | links}

    def content() -> Json:
        return {"content": {"application/json": {"schema": link()}}}

    paths = {
        f"/r{index}/{{id}}": {
            "get": {"responses": {"200": content()}},
            "post": {"requestBody": content()},
        }
        for index in range(count)
    }
    schemas = {f"S{index}": record(index) for index in range(count)}
    return {"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas}}


def starting(command: Command) -> float:
    with serve(command) as server:
        result_of(server.request("server/discover"))
        return cpu_seconds(server.pid)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument(
        "descriptions", type=Path, nargs="*", help="to call every write of"
    )
    args = parser.parse_args()

    upstream = ThreadingHTTPServer(("127.0.0.1", 0), Upstream)
    Thread(target=upstream.serve_forever, daemon=True).start()
    command = [
        args.binary,
        "api",
        f"--base-url=http://127.0.0.1:{upstream.server_port}",
        "--writable",
    ]
    print_table(
        ["Description", "Writes", "Sent", "Peak MiB after a search", "After all"],
        ([path.name, *with_use([*command, path])] for path in args.descriptions),
    )
    with TemporaryDirectory() as folder:
        path, rows = Path(folder, "api.json"), []
        for size in SIZES:
            path.write_text(json.dumps(interlinked(size)))
            modes = (
                starting([*command, path, f"--tools={mode}"])
                for mode in ("search", "each")
            )
            rows.append([size, *modes])
    print_table(["Operations", "Start-up CPU, search (s)", "Each (s)"], rows)


if __name__ == "__main__":
    main()

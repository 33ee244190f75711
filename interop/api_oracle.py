"""Calls every operation of some OpenAPI 3 descriptions through `sluicegate api`.

Each request is recorded by a loopback mock, and judged twice: value by value against the
arguments, and by openapi-core against the description. Exits with 1 if too few match.
"""

import argparse
import base64
import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random
from threading import Thread
from typing import Any

from api_judge import Call, Recorded, Validator, compare
from api_values import File, Json, Values, dumps

READING = ["get", "head", "options"]
METHODS = [*READING, "post", "put", "patch", "delete"]
# OpenAPI says to ignore the first three, and the others belong to the connection.
CLIENT_HEADERS = {"accept", "authorization", "content-type"} | {
    "accept-encoding",
    "content-length",
    "cookie",
    "host",
}
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
MATCH, NO_VALUES, NOT_SERVED = "match", "no valid arguments were found", "not served"
RECORDED: list[Recorded] = []


class Mock(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def record(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        RECORDED.append(Recorded(self.command, self.path, headers, body))
        self.send_response(204)
        self.end_headers()

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_OPTIONS = record

    def log_message(self, format: str, *args: object) -> None:
        pass


@dataclass
class Server:
    process: "subprocess.Popen[bytes]"
    names: dict[tuple[str, str], list[str]] = field(default_factory=dict)

    def call(self, tool: str, arguments: Json) -> Json:
        assert self.process.stdin and self.process.stdout
        params = {"name": tool, "arguments": arguments, "_meta": META}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        self.process.stdin.write(dumps(message).encode() + b"\n")
        self.process.stdin.flush()
        result: Json = json.loads(self.process.stdout.readline())["result"]
        return result

    def find(self, **arguments: object) -> Json:
        found: Json = self.call("find_operations", arguments)["structuredContent"]
        return found

    def browse(self) -> None:
        """Learns each operation's name as a model could, by its tag."""
        tags: Json = {}
        while (page := self.find(offset=len(tags)))["tags"]:
            tags |= page["tags"]
        for tag, count in tags.items():
            for offset in range(0, count, 50):
                for found in self.find(tag=tag, limit=50, offset=offset)["operations"]:
                    place = (found["method"].lower(), found["path"])
                    self.names.setdefault(place, []).append(found["name"])

    def name_of(self, call: Call) -> str | None:
        names = self.names.get((call.method, call.path.partition("#")[0]), [])
        own = portable(call.operation.get("operationId", ""))
        return own if own in names else next(iter(names), None)


@contextmanager
def serve(command: list[str]) -> Iterator[Server]:
    pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=quiet) as process:
        server = Server(process)
        server.browse()
        yield server


def portable(text: str) -> str:
    """The name that a model uses for an operation or an argument."""
    sign = {"<": "_lt", ">": "_gt", "!": "_ne"}.get(text[-1:], "")
    name = "_".join(re.findall(r"[A-Za-z0-9_-]+", text)) + sign
    digest = sha256(text.encode()).hexdigest()[:6]
    return name if 0 < len(name) <= 48 else f"{name[:41]}_{digest}"


def as_argument(value: Any) -> Any:
    if isinstance(value, File):
        return {
            "base64": base64.b64encode(value.encode()).decode(),
            "filename": "a.bin",
        }
    if isinstance(value, list):
        return [as_argument(item) for item in value]
    if isinstance(value, dict):
        return {key: as_argument(member) for key, member in value.items()}
    return value


def arguments_of(call: Call, values: Values) -> Json:
    taken = {"_fields"}

    def name(place: str, wire: str, siblings: Container[str]) -> str:
        own = portable(wire)
        if own in taken or (own != wire and own in siblings):
            own = portable(f"{place}_{wire}")
        taken.add(own)
        return own

    arguments, wires = {}, [parameter["name"] for parameter in call.parameters]
    for parameter in sorted(call.parameters, key=lambda it: it["in"] != "path"):
        own = name(parameter["in"], parameter["name"], wires)
        if (parameter["in"], parameter["name"]) in call.values:
            arguments[own] = call.values[parameter["in"], parameter["name"]]
    if call.media_type is None:
        return arguments
    if len(call.content) > 1 and "*" not in call.media_type:
        arguments["_content_type"] = call.media_type
    schema = values.merged(call.content[call.media_type].get("schema", {}))
    others = schema.get("additionalProperties")
    is_plain = schema.get("properties") or (others is False and "properties" in schema)
    is_open = others not in (None, False) or "oneOf" in schema or "anyOf" in schema
    if is_plain and not is_open and isinstance(call.body, dict):
        fields = as_argument(call.body).items()
        return arguments | {name("body", k, schema["properties"]): v for k, v in fields}
    return arguments | {name("request", "body", []): as_argument(call.body)}


def operations(values: Values) -> Iterator[Call]:
    schemes = values.description.get("components", {}).get("securitySchemes", {})
    keys = {(it.get("in"), it.get("name", "").lower()) for it in schemes.values()}
    for path, item in values.description["paths"].items():
        item = values.follow(item)
        for method in filter(item.__contains__, METHODS):
            listed = [*item.get("parameters", []), *item[method].get("parameters", [])]
            by_name = {
                (
                    it["in"],
                    it["name"].lower() if it["in"] == "header" else it["name"],
                ): it
                for it in map(values.follow, listed)
            }
            parameters = [
                parameter
                for (place, name), parameter in by_name.items()
                if name
                and (place, name.lower()) not in keys
                and (place != "header" or name not in CLIENT_HEADERS)
                and (place != "path" or f"{{{name}}}" in path)
            ]
            body = values.follow(item[method].get("requestBody"))
            content = {} if method in READING else body.get("content", {})
            yield Call(method, path, item[method], parameters, content)


def valid_value(
    values: Values, validator: Validator, schema: Json, *, files: bool = False
) -> Any:
    """Asks for less and less until the validator accepts a value."""
    for values.optional_share in (0.5, 0.5, 0.3, 0.2, 0.1, 0, 0, 0):
        try:
            value = values.make(schema, files=files)
            if value is not None and validator.accepts(schema, value):
                return value
        except (RecursionError, ValueError, re.error, KeyError):
            continue
    raise LookupError


def fill(call: Call, values: Values, validator: Validator) -> None:
    """Gives the call its values. Raises LookupError if a required one cannot be made."""
    call.values = {}
    for parameter in call.parameters:
        is_required = parameter.get("required") or parameter["in"] == "path"
        holder = next(iter(parameter.get("content", {}).values()), parameter)
        values.ascii_only = parameter["in"] in ("header", "cookie")
        if is_required or values.random.random() < 0.6:
            try:
                value = valid_value(values, validator, holder.get("schema", {}))
            except LookupError:
                if is_required:
                    raise
                continue
            if is_required or value not in ([], {}):
                call.values[parameter["in"], parameter["name"]] = value
    values.ascii_only = False
    if not call.content:
        return
    # XML, raw bytes or a JSON Patch cannot follow an object's schema, so other offers come first.
    offers = []
    for offer, media in sorted(call.content.items()):
        call.media_type = offer
        stated = values.merged(media.get("schema", {})).get("type", "string")
        if "json-patch" in offer and stated != "array":
            continue
        if stated == "string" or call.kind() not in ("text", "bytes"):
            offers.append(offer)
    call.media_type = values.random.choice(offers or sorted(call.content))
    schema = call.content[call.media_type].get("schema", {})
    if call.kind() == "bytes" or values.merged(schema).get("format") == "binary":
        call.body = File("--bytes\r\n\x00\x7f")
        return
    if call.kind() == "text" and values.merged(schema).get("type") != "string":
        raise LookupError
    if call.kind() != "json" and not schema:
        schema = {"type": "object"}
    call.body = valid_value(values, validator, schema, files=call.kind() == "multipart")


def outcome(
    call: Call, server: Server, values: Values, validator: Validator
) -> tuple[str, str]:
    """The kind of outcome, and its detail."""
    try:
        fill(call, values, validator)
    except LookupError:
        return NO_VALUES, ""
    if (name := server.name_of(call)) is None:
        return NOT_SERVED, ""
    arguments = arguments_of(call, values)
    tool = "read" if call.method in READING else "write"
    RECORDED.clear()
    result = server.call(tool, {"name": name, "arguments": arguments})
    if result.get("isError"):
        return "refused", f"{result['content'][0]['text']:.300} {dumps(arguments):.300}"
    [request] = RECORDED
    if difference := compare(call, request):
        return "a value differs", difference
    if fault := validator.fault(call, request):
        return "the validator objects", fault
    return MATCH, ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("descriptions", type=Path, nargs="+", help="in JSON")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--seed", type=int, default=8017)
    parser.add_argument(
        "--least", type=float, default=100, help="the percentage to reach"
    )
    args = parser.parse_args()

    mock = ThreadingHTTPServer(("127.0.0.1", 0), Mock)
    Thread(target=mock.serve_forever, daemon=True).start()
    flags = [
        f"--base-url=http://127.0.0.1:{mock.server_port}",
        "--writable",
        "--tools=search",
    ]
    total = Counter[str]()
    for path in args.descriptions:
        description = json.loads(path.read_text())
        values, counts = Values(description, Random(args.seed)), Counter[str]()
        validator, command = (
            Validator(values),
            [str(args.binary), "api", str(path), *flags],
        )
        with serve(command) as server:
            for call in list(operations(values)) * args.rounds:
                kind, detail = outcome(call, server, values, validator)
                if kind == NOT_SERVED and "operationId" in call.operation:
                    # An operation with a server of its own is served apart.
                    only = f"--name={portable(call.operation['operationId'])}"
                    with (
                        suppress(ValueError, BrokenPipeError),
                        serve([*command, only]) as apart,
                    ):
                        kind, detail = outcome(call, apart, values, validator)
                counts[kind] += 1
                if kind != MATCH:
                    print(
                        f"  {path.stem}: {kind}: {call.method} {call.path}: {detail!r:.700}"
                    )
        print(f"{path.stem}: {dict(counts)}", flush=True)
        total += counts
    share = 100 * total[MATCH] / (total.total() - total[NO_VALUES])
    print(f"{share:.2f}% match: {dict(total)}")
    sys.exit(share < args.least)


if __name__ == "__main__":
    main()

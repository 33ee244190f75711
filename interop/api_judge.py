"""Judges a recorded request: against the values given, and against its description."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from email import message_from_bytes
from email.message import Message
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode

from api_values import Digits, File, Json, Values, dumps
from jsonschema import ValidationError  # type: ignore[import-untyped]
from jsonschema_path import SchemaPath
from openapi_core import V30RequestValidator, V31RequestValidator
from openapi_core.datatypes import RequestParameters
from openapi_core.exceptions import OpenAPIError
from openapi_schema_validator import OAS30WriteValidator, OAS31Validator
from qs_codec import DecodeOptions, decode
from werkzeug.datastructures import Headers, ImmutableMultiDict

Pairs = list[tuple[str, str]]
DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}


@dataclass
class Recorded:
    method: str
    target: str
    headers: dict[str, str]
    body: bytes

    def query(self) -> Pairs:
        return parse_qsl(self.target.partition("?")[2], keep_blank_values=True)

    def cookies(self) -> Pairs:
        cookies = filter(None, self.headers.get("cookie", "").split("; "))
        return [(k, unquote(v)) for k, _, v in (it.partition("=") for it in cookies)]


@dataclass
class Call:
    """An operation, and the values that one call gives it."""

    method: str
    path: str
    operation: Json
    parameters: list[Json]
    content: Json
    values: dict[tuple[str, str], Any] = field(default_factory=dict)
    media_type: str | None = None
    body: Any = None

    def kind(self) -> str:
        essence = (self.media_type or "").partition(";")[0].strip().lower()
        if essence.endswith(("/json", "+json", "*/*")):
            return "json"
        if essence.startswith("text/") or essence.endswith(("xml", "yaml", "ndjson")):
            return "text"
        forms = {
            "application/x-www-form-urlencoded": "form",
            "multipart/form-data": "multipart",
        }
        return forms.get(essence, "bytes")

    def variables(self, request: Recorded) -> dict[str, str] | None:
        """The decoded text that stands for each variable of the path."""
        pieces = re.split(r"\{(.*?)\}", re.split("[#?]", self.path)[0])
        pattern = "(.+)".join(map(re.escape, pieces[::2]))
        found = re.fullmatch(pattern, request.target.partition("?")[0])
        return found and dict(
            zip(pieces[1::2], map(unquote, found.groups()), strict=True)
        )


def text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else dumps(value)


def styled(name: str, value: Any, style: str, explode: bool) -> Pairs:
    """The decoded names and values that the specification's table of styles gives."""
    if style == "deepObject" and isinstance(value, dict | list):
        members = value.items() if isinstance(value, dict) else enumerate(value)
        return [
            p for k, v in members for p in styled(f"{name}[{k}]", v, style, explode)
        ]
    if isinstance(value, list):
        parts = [dumps(None) if item is None else text(item) for item in value]
    elif isinstance(value, dict):
        if explode and style == "form":
            return [pair for k, v in value.items() for pair in unstyled(k, v)]
        joint = "=" if explode else DELIMITERS.get(style, ",")
        parts = [f"{key}{joint}{text(member)}" for key, member in value.items()]
    else:
        parts = [text(value)]
    if style == "label":
        return [(name, "." + ("." if explode else ",").join(parts))]
    if style == "matrix":
        named = "" if explode and isinstance(value, dict) else f"{name}="
        return [(name, f";{named}" + (f";{named}" if explode else ",").join(parts))]
    if explode and style != "simple":
        return [(name, part) for part in parts]
    return [(name, DELIMITERS.get(style, ",").join(parts))] if parts else []


def unstyled(name: str, value: Any) -> Pairs:
    """A form's field with no style: a list repeats its name, and an object is JSON."""
    return [
        (name, text(item)) for item in (value if isinstance(value, list) else [value])
    ]


def expected(name: str, value: Any, rules: Json, default_style: str) -> Pairs:
    if "json" in str(list(rules.get("content", []))) + rules.get("contentType", ""):
        return [(name, dumps(value))]
    style = rules.get("style", default_style)
    return styled(name, value, style, rules.get("explode", style == "form"))


def received_fields(call: Call, request: Recorded) -> Pairs:
    if call.kind() == "form":
        return parse_qsl(request.body.decode(), keep_blank_values=True)
    head = f"content-type: {request.headers.get('content-type')}\r\n\r\n".encode()
    pairs = []
    for part in message_from_bytes(head + request.body).get_payload():
        if isinstance(part, Message):
            name, data = (
                part.get_param("name", header="content-disposition"),
                part.get_payload(decode=True),
            )
            pairs.append((str(name), data.decode() if isinstance(data, bytes) else ""))
    return pairs


def compare_body(call: Call, request: Recorded) -> tuple[object, object]:
    if call.media_type is None:
        return b"", request.body
    if isinstance(call.body, File) or call.kind() == "text":
        return call.body.encode(), request.body
    if call.kind() == "json":
        # A call that gives no field of an optional body gives no body.
        sent = json.loads(request.body or "{}", parse_float=Digits)
        return dumps(call.body, sort=True), dumps(sent, sort=True)
    wanted, encoding = [], call.content[call.media_type].get("encoding", {})
    for name, value in call.body.items():
        rules = encoding.get(name, {})
        if value is None and call.kind() == "multipart":
            continue
        if {"style", "explode"} & rules.keys():
            wanted += expected(name, value, rules | {"contentType": ""}, "form")
        elif "json" in rules.get("contentType", "") and not isinstance(value, str):
            wanted.append((name, dumps(value)))
        else:
            wanted += unstyled(name, value)
    return sorted(wanted), sorted(received_fields(call, request))


def compare(call: Call, request: Recorded) -> str:
    """How the request differs from the call's values, if it does."""
    wanted: dict[str, Pairs] = {"path": [], "query": [], "header": [], "cookie": []}
    wanted["query"] += parse_qsl(
        call.path.partition("#")[0].partition("?")[2], keep_blank_values=True
    )
    for parameter in call.parameters:
        place, name = parameter["in"], parameter["name"]
        if (place, name) in call.values:
            style = "simple" if place in ("path", "header") else "form"
            wanted[place] += expected(name, call.values[place, name], parameter, style)
    headers = [
        (name, request.headers.get(name.lower(), "")) for name, _ in wanted["header"]
    ]
    checks: list[tuple[object, object]] = [
        (call.method.upper(), request.method),
        (dict(wanted["path"]), call.variables(request)),
        (sorted(wanted["query"]), sorted(request.query())),
        (wanted["header"], headers),
        (sorted(wanted["cookie"]), sorted(request.cookies())),
        compare_body(call, request),
    ]
    if (
        request.body
        and call.media_type
        and "*" not in call.media_type
        and not isinstance(call.body, File)
    ):
        essences = (
            it.partition(";")[0]
            for it in (call.media_type, request.headers["content-type"])
        )
        checks.append((next(essences), next(essences)))
    for given, got in checks:
        if given != got:
            if isinstance(given, list) and isinstance(got, list):
                given, got = (
                    [it for it in given if it not in got],
                    [it for it in got if it not in given],
                )
            return f"{given!r:.300} arrived as {got!r:.300}"
    return ""


class Validator:
    """openapi-core, for one description. It is told the operation, as it routes slowly.

    It cannot decode many forms and deep objects. Those are decoded by qs-codec, given the
    types that their schema states, and checked by openapi-core's schema validator.
    """

    def __init__(self, values: Values) -> None:
        self.values, description = values, values.description
        is_older = description["openapi"].startswith("3.0")
        requests = V30RequestValidator if is_older else V31RequestValidator
        self.requests: Any = requests(SchemaPath.from_dict(description))
        self.schemas: Any = (OAS30WriteValidator if is_older else OAS31Validator)(
            description
        )

    def accepts(self, schema: Json, value: Any) -> bool:
        return bool(self.schemas.evolve(schema=schema).is_valid(value))

    def typed(self, source: Json, value: Any) -> Any:
        """Decoded text, as a server that knows the schema reads it."""
        schema = self.values.merged(source)
        if branches := schema.get("anyOf") or schema.get("oneOf"):
            readings = (self.typed(branch, value) for branch in branches)
            return next((it for it in readings if self.accepts(source, it)), value)
        kind = schema.get("type", "object" if "properties" in schema else "string")
        if value == "" and schema.get("nullable"):
            return None
        if kind == "array":
            items = value if isinstance(value, list) else [value]
            return [self.typed(schema.get("items", {}), item) for item in items]
        if isinstance(value, dict):
            others = schema.get("additionalProperties")
            fields = schema.get("properties", {})
            return {k: self.typed(fields.get(k, others), v) for k, v in value.items()}
        if isinstance(value, str) and kind != "string":
            with suppress(ValueError):
                return json.loads(value)
        return value

    def check(self, schema: Json, value: Any) -> None:
        self.schemas.evolve(schema=schema).validate(value)

    def check_parameter(self, call: Call, request: Recorded, parameter: Json) -> None:
        if parameter.get("style") == "deepObject":
            if (value := nested(request.query()).get(parameter["name"])) is not None:
                self.check(parameter["schema"], self.typed(parameter["schema"], value))
            elif parameter.get("required"):
                raise ValueError("it is missing")
            return
        # openapi-core splits on an undecoded space, and names variables as RFC 6570 does.
        space = "%20" if parameter.get("style") == "spaceDelimited" else " "
        query = [(name, text.replace(" ", space)) for name, text in request.query()]
        sign = {"label": ".", "matrix": ";"}.get(parameter.get("style", ""), "")
        star = "*" if sign and parameter.get("explode") else ""
        variables = (call.variables(request) or {}).items()
        received = RequestParameters(
            query=ImmutableMultiDict(query),
            header=Headers(request.headers),
            cookie=ImmutableMultiDict(request.cookies()),
            path={sign + name + star: text for name, text in variables},
        )
        # A path may hold `#`, which openapi-core cannot address, so the parameter is put at the top.
        spec = SchemaPath.from_dict(self.values.description | {"x-judged": parameter})
        self.requests._get_parameter(received, spec / "x-judged")

    def check_body(self, call: Call, request: Recorded) -> None:
        # Raw bytes have no schema to meet, and were compared already.
        if not request.body or call.media_type is None or isinstance(call.body, File):
            return
        schema = call.content[call.media_type].get("schema", {})
        if call.kind() in ("form", "multipart"):
            self.check(
                schema, self.typed(schema, nested(received_fields(call, request)))
            )
        else:
            is_json = call.kind() == "json"
            self.check(
                schema, json.loads(request.body) if is_json else request.body.decode()
            )

    def fault(self, call: Call, request: Recorded) -> str:
        checked = "the body"
        try:
            self.check_body(call, request)
            for parameter in call.parameters:
                checked = parameter["name"]
                # openapi-core would judge the default of one that was left out.
                if (parameter["in"], checked) in call.values:
                    self.check_parameter(call, request, parameter)
        except (OpenAPIError, ValidationError, ValueError) as error:
            return f"{checked}: {error.__cause__ or error!s:.300}"
        return ""


def nested(pairs: Pairs) -> Json:
    options = DecodeOptions(depth=30, parameter_limit=100_000, list_limit=1_000)
    return dict(decode(urlencode(pairs), options))

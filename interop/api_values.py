"""Makes awkward but valid values for the schemas of an OpenAPI 3 description."""

import json
import re
from random import Random
from typing import Any
from urllib.parse import unquote

from rstr.xeger import Xeger

Json = dict[str, Any]

FORMATS = {
    "byte": "aGk/Pz4+",
    "date": "2024-02-29",
    "date-time": "2024-02-29T12:30:00+01:00",
    "duration": "P1D",
    "email": "a+b@example.test",
    "hostname": "example.test",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "time": "12:30:00Z",
    "uri": "urn:example:a?b=c&d",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
}
TEXTS = ["q z&k=1+2%41#?", "007", "1.10", "true", "zq'\"<j>", "qé☃z", "zq:j@k"]
MAX_DEPTH = 3


class Digits(float):
    """A number that remembers how it is written."""

    text: str

    def __new__(cls, text: str) -> "Digits":  # noqa: PYI034
        number = super().__new__(cls, text)
        number.text = text
        return number


class File(str):
    """The contents of an upload."""

    __slots__ = ()


def dumps(value: Any, *, sort: bool = False) -> str:
    """JSON in which every number keeps its digits."""
    if isinstance(value, Digits):
        return value.text
    if isinstance(value, list):
        return "[" + ",".join(dumps(item, sort=sort) for item in value) + "]"
    if isinstance(value, dict):
        keys = sorted(value) if sort else value
        members = (f"{dumps(key)}:{dumps(value[key], sort=sort)}" for key in keys)
        return "{" + ",".join(members) + "}"
    return json.dumps(value, ensure_ascii=False)


class Values:
    def __init__(self, description: Json, random: Random) -> None:
        self.description, self.random = description, random
        self.optional_share = 0.5
        self.ascii_only = False

    def follow(self, node: Any) -> Json:
        while isinstance(node, dict) and "$ref" in node:
            keys = unquote(node["$ref"]).split("/")[1:]
            node = self.description
            for key in keys:
                key = key.replace("~1", "/").replace("~0", "~")
                node = node[int(key)] if isinstance(node, list) else node[key]
        return node if isinstance(node, dict) else {}

    def merged(self, schema: Any, depth: int = 0) -> Json:
        """The schema with its allOf folded in."""
        schema = self.follow(schema)
        merged = {key: value for key, value in schema.items() if key != "allOf"}
        for part in schema.get("allOf", []) if depth < 16 else []:
            part = self.merged(part, depth + 1)
            properties = dict(merged.get("properties", {}))
            for name, field in part.get("properties", {}).items():
                known = properties.get(name)
                properties[name] = {"allOf": [known, field]} if known else field
            required = [*merged.get("required", []), *part.get("required", [])]
            merged = part | merged | {"required": required}
            if properties:
                merged["properties"] = properties
        return merged

    def make(self, schema: Any, depth: int = 0, *, files: bool = False) -> Any:
        if depth > 12:
            raise RecursionError("the schema requires itself")
        source, schema = schema, self.merged(schema)
        if branches := schema.get("oneOf") or schema.get("anyOf"):
            return self.of_branch(schema, self.random.choice(branches), depth, files)
        if "const" in schema:
            return schema["const"]
        if values := [value for value in schema.get("enum", []) if value is not None]:
            return self.random.choice(values)
        kind = schema.get("type")
        if isinstance(kind, list):
            kind = next((name for name in kind if name != "null"), "null")
        if kind == "null" or (depth > 0 and self.is_null(schema)):
            return None
        if kind == "array" or (kind is None and "items" in schema):
            fewest = schema.get("minItems", 1 if depth == 0 else 0)
            count = max(fewest, min(schema.get("maxItems", 2), 2 * (depth < MAX_DEPTH)))
            items = schema.get("items", {})
            return [self.make(items, depth + 1, files=files) for _ in range(count)]
        if kind == "object" or (kind is None and "properties" in schema):
            return self.tagged(self.record(schema, depth, files), schema, source)
        if kind in ("integer", "number"):
            return self.number(schema, is_whole=kind == "integer")
        if kind == "boolean":
            return self.random.random() < 0.5
        if files and schema.get("format") == "binary":
            return File("--bytes\r\n\x00\x7f")
        return self.string(schema)

    def is_null(self, schema: Json) -> bool:
        share = self.optional_share / 5
        return bool(schema.get("nullable")) and self.random.random() < share

    def of_branch(self, schema: Json, branch: Json, depth: int, files: bool) -> Any:
        rest = {k: v for k, v in schema.items() if k not in ("oneOf", "anyOf")}
        chosen = self.merged(branch)
        if chosen.get("oneOf") is schema.get("oneOf") and "oneOf" in chosen:
            del chosen["oneOf"]  # The branch extends the union that lists it.
        value = self.make({"allOf": [chosen, rest]}, depth + 1, files=files)
        return self.tagged(value, schema, branch)

    def tagged(self, value: Any, schema: Json, source: Any) -> Any:
        """Sets a discriminator to the name of the schema that the value was made from."""
        discriminator, reference = schema.get("discriminator"), source.get("$ref")
        if isinstance(discriminator, dict) and isinstance(value, dict) and reference:
            mapping = discriminator.get("mapping", {})
            tags = [tag for tag, target in mapping.items() if target == reference]
            name = discriminator["propertyName"]
            field = self.merged(schema.get("properties", {}).get(name, {}))
            if tags or "enum" not in field:
                value[name] = tags[0] if tags else reference.rpartition("/")[2]
        return value

    def record(self, schema: Json, depth: int, files: bool) -> Json:
        record = {}
        properties, required = schema.get("properties", {}), schema.get("required", [])
        share = self.optional_share / (1 + depth) if depth < MAX_DEPTH else 0
        for name in [*properties, *(n for n in required if n not in properties)]:
            field = properties.get(name, {})
            is_wanted = name in required or self.random.random() < share
            if is_wanted and not (
                field.get("readOnly") or self.merged(field).get("readOnly")
            ):
                record[name] = self.make(field, depth + 1, files=files)
        others = schema.get("additionalProperties", not properties)
        if others is not False and depth < MAX_DEPTH and self.optional_share > 0:
            record["extra"] = self.make({} if others is True else others, depth + 1)
        return record

    def number(self, schema: Json, *, is_whole: bool) -> int | Digits:
        low, high = schema.get("minimum"), schema.get("maximum")
        if low is not None or high is not None or "multipleOf" in schema:
            low = min(1, high) if low is None and high is not None else low or 0
            whole = int(low) + 1 if high is None or int(low) + 1 < high else int(low)
            return whole * int(schema.get("multipleOf", 1))
        if not is_whole:
            return Digits(self.random.choice(["1712345678.000200", "0.10", "2.5e3"]))
        is_small = schema.get("format") == "int32"
        return self.random.choice([7, 2**31 - 1 if is_small else 2**53 + 1])

    def string(self, schema: Json) -> str:
        if schema.get("format") in FORMATS:
            return FORMATS[schema["format"]]
        if pattern := schema.get("pattern"):
            generator = Xeger(self.random)
            for _ in range(20):
                text = str(
                    generator.xeger(
                        re.sub(r"(?<!\\)([*+])(?![^\[]*\])", "{1,4}", pattern)
                    )
                )
                if text.isprintable() and text == text.strip() and text:
                    return text
            raise ValueError("no printable text matches the pattern")
        text = self.random.choice(
            [t for t in TEXTS if t.isascii() or not self.ascii_only]
        )
        text = text.ljust(schema.get("minLength", 0), "x")
        return text[: schema.get("maxLength")].strip()

"""The OpenAPI description, flattened for a reference page that needs no internet."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Field:
    name: str
    kind: str
    required: bool
    description: str


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    summary: str
    parameters: list[Field]
    body: list[Field]
    answer: list[Field]


def calls_by_topic(description: Json) -> dict[str, list[Call]]:
    schemas = description["components"]["schemas"]
    topics = defaultdict(list)
    for path, operations in description["paths"].items():
        for method, operation in operations.items():
            parameters = [
                _field(each["name"], each["schema"], each["required"])
                for each in operation.get("parameters", [])
            ]
            success = operation["responses"][min(operation["responses"])]
            body, answer = (
                list(_content(part, schemas)) for part in (operation.get("requestBody", {}), success)
            )
            topics[operation["tags"][0]].append(
                Call(method.upper(), path, operation["description"], parameters, body, answer)
            )
    return topics


def _content(message: Json, schemas: Json) -> Iterator[Field]:
    for content in message.get("content", {}).values():
        yield from _fields(content["schema"], schemas, "")


def _fields(schema: Json, schemas: Json, prefix: str) -> Iterator[Field]:
    """Nested names are joined by dots, and `[]` stands for each item of a list."""
    for choice in schema.get("anyOf", []):
        yield from _fields(choice, schemas, prefix)
    if "$ref" in schema:
        yield from _fields(schemas[schema["$ref"].rpartition("/")[2]], schemas, prefix)
    if "items" in schema:
        yield from _fields(schema["items"], schemas, f"{prefix}[]")
    for name, child in schema.get("properties", {}).items():
        path = f"{prefix}.{name}" if prefix else name
        yield _field(path, child, name in schema.get("required", []))
        yield from _fields(child, schemas, path)


def _field(name: str, schema: Json, required: bool) -> Field:
    default = f" Default: {schema['default']}." if schema.get("default") not in (None, "") else ""
    return Field(name, _kind(schema), required, schema.get("description", "") + default)


def _kind(schema: Json) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_kind, schema["anyOf"]))
    if "enum" in schema:
        return " | ".join(schema["enum"])
    if "items" in schema:
        return f"list of {_kind(schema['items'])}"
    return schema.get("format") or schema.get("type", "object")

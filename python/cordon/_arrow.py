"""A result's Arrow type, from its JSON Schema alone, so that every block has the same."""

import base64
import json
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from ._columns import Schema, some

Convert = Callable[[Any], Any]


def column(schema: Schema) -> tuple[Any, Convert]:
    """Return the type, and what turns a JSON value into one of it."""
    arrow, convert = _present(some(schema))
    return arrow, lambda value: None if value is None else convert(value)


def _present(schema: Schema) -> tuple[Any, Convert]:
    match schema:
        case {"type": "boolean"}:
            return pa.bool_(), bool
        case {"type": "integer"}:
            return pa.uint64() if schema.get("format") == "uint64" else pa.int64(), int
        case {"anyOf": [{"type": "number"}, _]}:
            return pa.float64(), float
        case {"contentEncoding": "base64"}:
            return pa.binary(), base64.b64decode
        case {"type": "string"}:
            return pa.string(), str
        case {"type": "array", "items": items} if "prefixItems" not in schema:
            arrow, convert = column(items)
            return pa.list_(arrow), lambda values: [convert(value) for value in values]
        case {"properties": properties} if properties:
            fields = {name: column(field) for name, field in properties.items()}
            arrow = pa.struct([(name, field[0]) for name, field in fields.items()])
            return arrow, lambda record: {name: field[1](record[name]) for name, field in fields.items()}
    return pa.string(), json.dumps  # Parquet has no variants or tuples

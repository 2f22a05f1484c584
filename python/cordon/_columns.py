"""Which column gives which input. It follows the rules of a CSV batch, on a function's JSON Schema."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ._errors import InputError

Schema = dict[str, Any]


def some(schema: Schema) -> Schema:
    """Return what an option holds, or else the schema itself."""
    forms: list[Schema] = schema.get("anyOf", [])
    return forms[0] if forms[1:] == [{"type": "null"}] else schema


def _fold(name: str) -> str:
    return re.sub(r"[-_\s\ufeff\u200b]", "", name).lower()


class Input:
    """A parameter, or a part of one, that a column can give."""

    def __init__(self, schema: Schema, name: str = "", path: str = "", atom: str = "") -> None:
        self.name, self.path, self.column = name, path, ""
        self.schema = some(schema)
        self.optional = self.schema is not schema
        atom += ".some" * self.optional
        # Best first: the exact path, the folded path, the folded last name, and the folded path without its dots.
        folded = {_fold(path), _fold(atom)}
        last = set() if name.isdigit() else {_fold(name)}
        self.spellings = [{path, atom}, folded, last, {s.replace(".", "") for s in folded}]
        self.tuple = "prefixItems" in self.schema
        self.leaf = not self.tuple and "properties" not in self.schema
        fields = self.schema.get("properties") or {str(i): s for i, s in enumerate(self.schema.get("prefixItems", ()))}
        dot = "." if name else ""
        self.parts = [Input(s, field, path + dot + field, atom + dot + field) for field, s in fields.items()]
        self.below: list[str] = []  # the columns of its parts, at any depth

    def descendants(self) -> Iterator["Input"]:
        for part in self.parts:
            yield part
            yield from part.descendants()

    def missing(self) -> list[str]:
        if self.column or self.optional and not self.below:
            return []
        return [self.path] if self.leaf else [path for part in self.parts for path in part.missing()]

    def value(self, row: Mapping[str, Any]) -> Any:
        if self.column:
            return self._cell(row[self.column])
        if self.optional and all(row[column] is None for column in self.below):
            return None
        if self.tuple:
            return [part.value(row) for part in self.parts]
        return {part.name: part.value(row) for part in self.parts}

    def _cell(self, cell: Any) -> Any:
        """Whatever is left that does not fit the type, Cordon refuses for that row."""
        kind = self.schema.get("type")
        if type(cell) is float and kind == "integer" and cell.is_integer() and abs(cell) < 2**53:
            return int(cell)  # pandas keeps integers with nulls as floats
        if type(cell) is str and kind != "string" and cell.startswith(("{", "[")):
            try:
                return json.loads(cell)
            except (ValueError, RecursionError):
                pass
        return cell


def bind(schema: Schema, columns: Sequence[str]) -> Input:
    """Return the record of all the parameters, with each part given its column."""
    root = Input(schema)
    inputs = list(root.descendants())
    for column in columns:
        keys = [column, *[_fold(column)] * 3]
        ranked = ([i for i in inputs if key in i.spellings[rank]] for rank, key in enumerate(keys))
        match next(filter(None, ranked), []):
            case [first, second, *_]:
                raise InputError(
                    f"the column {column!r} could be {first.path} or {second.path}: name it by its whole path"
                )
            case [found] if found.column:
                raise InputError(f"the columns {found.column!r} and {column!r} both give {found.path}: rename one")
            case [found]:
                found.column = column
    for part in reversed([root, *inputs]):
        part.below = [i.column for i in part.descendants() if i.column]
        if part.below:  # such as an "order" number beside order.name
            part.column = ""
    if missing := root.missing():
        raise InputError(f"the dataset has no column for {', '.join(missing)}: add or rename one; it has {columns}")
    if inputs and not root.below:
        raise InputError(
            f"no column names an input: it has {columns}, and the function takes {[*schema['properties']]}"
        )
    return root

"""Python's values as Cordon's JSON."""

import base64
import datetime
import decimal
import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._errors import InputError

StrPath = str | os.PathLike[str]

_encode = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode


def dumps(value: object) -> str:
    try:
        try:
            return _encode(value)
        except (TypeError, ValueError):  # few values need the slower way
            return _encode(_plain(value))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"the input cannot be sent as JSON: {error}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item) for item in value]
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, decimal.Decimal):
        return int(value) if value.is_finite() and value == int(value) else _plain(float(value))
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)  # "NaN", "Infinity" or "-Infinity"
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return _plain(value.tolist())
    return value


def _file(path: Path) -> dict[str, Any]:
    return {"content": path.read_bytes(), "executable": bool(path.stat().st_mode & 0o100)}


def read_file(path: StrPath) -> dict[str, Any]:
    """Return the file at path, as an input of type file."""
    return {"name": Path(path).name, **_file(Path(path))}


def read_dir(path: StrPath) -> list[dict[str, Any]]:
    """Return all that is in a folder, hidden files too, as an input of type dir. Links stay links."""
    entries: list[dict[str, Any]] = []
    folders = [Path(path)]
    while folders:
        for item in sorted(folders.pop().iterdir()):
            entry: dict[str, Any] = {"path": item.relative_to(path).as_posix(), "executable": False}
            if item.is_symlink():
                entry["link"] = os.readlink(item)
            elif item.is_dir():
                folders.append(item)
            elif item.is_file():
                entry.update(_file(item))
            else:
                raise InputError(f"{str(item)!r} is not a file, a folder or a link: move it away")
            entries.append(entry)
    return entries


def content(file: Mapping[str, Any]) -> bytes:
    """Return the bytes of a result's file, or of a file in a result's dir."""
    return base64.b64decode(file["content"])

"""Dataclasses to and from JSON, checked against their annotations.

This is not left to pydantic, whose import would be a large part of loading a checkpoint.
"""

import json
import math
from dataclasses import MISSING, fields, is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin

from zoo.errors import ZooError

_KINDS = {
    str: "text",
    int: "an integer",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}
_SCALARS = {str, int, float, bool, type(None)}
# A score or loss can be undefined. JSON has no NaN, so there it is written as null.
_MEASURED = ("history", "results")


def require(condition: Any, what: str) -> None:
    if not condition:
        raise ZooError(f"config.json is not valid: {what}.")


def build(kind: Any, value: Any, where: str = "") -> Any:
    """Parsed JSON as the annotated type `kind`. `where` is its dotted path, for messages."""
    if kind is Any or (type(value) is kind and kind in (str, float, bool)):
        return value
    origin, inner = get_origin(kind) or kind, get_args(kind)
    if origin is UnionType:
        return None if value is None else build(inner[0], value, where)
    if kind is float and value is None:
        return math.nan
    expected = dict if is_dataclass(kind) else origin
    if kind is float and type(value) is int and abs(value) < 2**63:
        return float(value)
    require(type(value) is expected, f"{where!r} must be {_KINDS[expected]}")
    if kind is int:
        require(0 <= value < 2**63, f"{where!r} is out of range")
    if origin is list:
        return [build(inner[0], item, where) for item in value]
    if origin is dict:
        return {key: build(inner[1], item, f"{where}.{key}") for key, item in value.items()}
    return _record(kind, value, f"{where}." if where else "") if expected is dict else value


def _record(kind: Any, value: dict[str, Any], prefix: str) -> Any:
    known = {field.name: field for field in fields(kind)}
    for name in value:
        require(name in known, f"{prefix + name[:80]!r} is unknown to this release")
    for name, field in known.items():
        optional = field.default is not MISSING or field.default_factory is not MISSING
        require(optional or name in value, f"{prefix + name!r} is missing")
    return kind(**{key: build(known[key].type, item, prefix + key) for key, item in value.items()})


def dumps(value: Any, where: str = "", indent: str = "") -> str:
    """Indented JSON, with each list of plain values on one line."""
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if hasattr(value, "tolist"):  # NumPy and torch values
        value = value.tolist()
    inner = indent + " "
    if isinstance(value, dict) and value:
        lines = (
            f"{inner}{dumps(str(key))}: {dumps(item, f'{where}.{key}'.lstrip('.'), inner)}"
            for key, item in value.items()
        )
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    measured = where.startswith(_MEASURED)
    if isinstance(value, list | tuple) and (measured or not set(map(type, value)) <= _SCALARS):
        items = [dumps(item, where, inner) for item in value]
        if any(item[0] in "[{" for item in items):
            return f"[\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}]"
        return f"[{', '.join(items)}]"
    if measured and isinstance(value, float) and not math.isfinite(value):
        return "null"
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError):
        raise ZooError(
            f"Cannot save {where!r}: a config holds only text, finite numbers, booleans, lists "
            f"and dicts, and this is {repr(value)[:80]}."
        ) from None
    return text.encode(errors="backslashreplace").decode()  # a lone surrogate has no UTF-8 form

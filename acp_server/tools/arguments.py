"""Restates a call's arguments as its schema has them, where their meaning is beyond doubt. The rest is left alone."""

import functools
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, get_args, get_origin

import attrs

from acp_server.core import strict_json
from acp_server.protocol.codec import Json, ShapeError, choices, is_union

Aliases = Mapping[str, str | None]
"""Other names for a field, or for a value of a closed list. None stands for a field that has no bearing on the call."""

_NUMBER = re.compile(r"[-+]?[0-9]{1,15}(\.[0-9]{1,15})?")
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_NOTHING = ("", "null", "none")
_WRAPPERS = ("arguments", "parameters", "args", "input")


def renamed(given: Json, kind: type, aliases: Aliases) -> Json:
    """With the schema's names, and without nulls. Raises `ShapeError` if two names of a field disagree."""
    if len(given) == 1 and (key := next(iter(given))) in _WRAPPERS and isinstance(given[key], dict):
        given = given[key]
    if given.keys() <= (fields := _fields(kind)).keys():
        return {name: value for name, value in given.items() if value is not None}
    names = {_plain(name): meant for name, meant in aliases.items() if meant is None or meant in fields}
    names |= {_plain(name): name for name in fields}
    found: Json = {}
    for key, value in given.items():
        name = names.get(_plain(key), key)
        if name is not None and value is not None and found.setdefault(name, value) != value:
            raise ShapeError(f"is given twice, once as {key}", name)
    return found


def retyped(given: Json, kind: type, aliases: Aliases) -> Json:
    fields, found = _fields(kind), {}
    for name, value in given.items():
        if (field := fields.get(name)) is None:
            found[name] = value
        elif field.default is attrs.NOTHING or not _is_blank(value, field.type):
            found[name] = _converted(value, field.type, aliases)
    return found


def number_in(value: Any) -> Any:
    """The number that it spells, as an integer if it is whole; or else `value`."""
    if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
        value = float(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


@functools.cache
def _fields(kind: type) -> dict[str, "attrs.Attribute[Any]"]:
    return attrs.fields_dict(kind)


def _plain(name: str) -> str:
    return re.sub(r"(?<=.)[-_ ]", "", name).lower()


def _is_blank(value: Any, kind: Any) -> bool:
    """Models fill in an optional field that they have no use for."""
    is_text = str in (choices(kind) if is_union(kind) else [kind])
    return value == "" if is_text else isinstance(value, str) and value.strip().lower() in _NOTHING


def _converted(value: Any, kind: Any, aliases: Aliases) -> Any:
    if kind is str:
        return str(value) if type(value) is int else value
    if is_union(kind):
        return _converted(value, choices(kind)[0], aliases) if len(choices(kind)) == 1 else value
    if get_origin(kind) is list:
        items = _listed(value)
        return [_converted(item, get_args(kind)[0], aliases) for item in items] if isinstance(items, list) else value
    if get_origin(kind) is Literal and isinstance(value, str):
        words = {_plain(word): meant for word, meant in aliases.items() if meant in get_args(kind)}
        return (words | {_plain(word): word for word in get_args(kind)}).get(_plain(value.strip()), value)
    if attrs.has(kind):
        return _record(value, kind, aliases)
    if kind in (int, float):
        return number_in(value)
    if kind is bool and isinstance(value, str | int):
        return _TRUTH.get(str(value).strip().lower(), value)
    return value


def _listed(value: Any) -> Any:
    if not isinstance(value, str):
        return [value] if isinstance(value, dict) else value
    if value.lstrip().startswith(("[", "{")):
        return [decoded] if isinstance(decoded := _decoded(value), dict) else decoded
    return value if "," in value or "\n" in value else [value]  # it may be one item or several


def _record(value: Any, kind: type, aliases: Aliases) -> Any:
    required = [name for name, field in _fields(kind).items() if field.default is attrs.NOTHING]
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = _decoded(value)
    elif isinstance(value, str) and len(required) == 1:
        value = {required[0]: value}
    return retyped(renamed(value, kind, aliases), kind, aliases) if isinstance(value, dict) else value


def _decoded(text: str) -> Any:
    with suppress(ValueError):
        return strict_json.loads(text)
    return text

"""JSON data to and from attrs classes: camelCase names, exact types, no nulls, and errors that name the field."""

import functools
import types
import typing
from collections.abc import Callable
from typing import Any, Literal, TypeVar, get_args, get_origin

import attrs
from cattrs import BaseConverter

T = TypeVar("T")
Json = dict[str, Any]
Hook = Callable[[Any, Any], Any]
JSON_NAMES: dict[type, str] = {
    str: "a string",
    int: "an integer",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}
_SCALARS = frozenset((str, int, float, bool))


class ShapeError(ValueError):
    """Data that does not fit its type. `path` leads to the field at fault."""

    def __init__(self, problem: str, *path: str | int) -> None:
        super().__init__(problem)
        self.problem, self.path = problem, path

    @property
    def field(self) -> str:
        return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path).removeprefix(".")

    def below(self, step: str | int) -> "ShapeError":
        return ShapeError(self.problem, step, *self.path)

    def __str__(self) -> str:
        return f"{self.field or 'the value'} {self.problem}"


def wire_name(name: str) -> str:
    head, *rest = name.rstrip("_").split("_")
    return head + "".join(word.title() for word in rest)


@functools.cache
def wire_fields(cls: type) -> dict[str, "attrs.Attribute[Any]"]:
    return {wire_name(field.name): field for field in attrs.fields(cls)}


def is_union(kind: Any) -> bool:
    return get_origin(kind) in (types.UnionType, typing.Union)


def _has_origin(origin: object) -> Callable[[object], bool]:
    return lambda kind: get_origin(kind) is origin


def choices(union: Any) -> list[Any]:
    return [kind for kind in get_args(union) if kind is not types.NoneType]


def _unless_absent(kind: Any) -> Any:
    return options[0] if is_union(kind) and len(options := choices(kind)) == 1 else kind


def _json_type(kind: Any) -> type:
    if attrs.has(kind):
        return dict
    return type(get_args(kind)[0]) if get_origin(kind) is Literal else get_origin(kind) or kind


def _expect(value: Any, kind: type) -> None:
    if type(value) is not kind and not (kind is float and type(value) is int):
        raise ShapeError(f"must be {JSON_NAMES[kind]}")


def _within(step: str | int, hook: Hook, value: Any, kind: Any) -> Any:
    try:
        return hook(value, kind)
    except ShapeError as error:
        raise error.below(step) from None


def _scalar(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        _expect(value, kind)
    if kind is str and not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise ShapeError("holds a lone surrogate, which is not valid text") from None
    if kind is int and abs(value) > 2**53:
        raise ShapeError("is too large")
    return value


def _anything(value: Any, _: Any) -> Any:
    if isinstance(value, dict):
        return {_scalar(key, str): _within(key, _anything, item, Any) for key, item in value.items()}
    if isinstance(value, list):
        return [_within(index, _anything, item, Any) for index, item in enumerate(value)]
    return _scalar(value, str) if isinstance(value, str) else value


def _literal(kind: Any) -> Hook:
    json_type, options = _json_type(kind), get_args(kind)

    def structure(value: Any, _: Any) -> Any:
        if type(value) is not json_type or value not in options:
            raise ShapeError(f"must be one of: {', '.join(map(str, options))}")
        return value

    return structure


def _converter(
    *, strict: bool, fields_of: Callable[[type], dict[str, "attrs.Attribute[Any]"]] = wire_fields
) -> BaseConverter:
    converter = BaseConverter()
    hook_for = converter.get_structure_hook

    def sequence(kind: Any) -> Hook:
        (inner,) = get_args(kind)
        hook = hook_for(inner)

        def structure(value: Any, _: Any) -> Any:
            _expect(value, list)
            return [_within(index, hook, item, inner) for index, item in enumerate(value)]

        return structure

    def mapping(kind: Any) -> Hook:
        inner = get_args(kind)[1]
        hook = hook_for(inner)

        def structure(value: Any, _: Any) -> Any:
            _expect(value, dict)
            return {_scalar(key, str): _within(key, hook, item, inner) for key, item in value.items()}

        return structure

    def union(kind: Any) -> Hook:
        options = choices(kind)
        if len(options) == 1:
            hook = hook_for(options[0])
            return lambda value, _: hook(value, options[0])
        tagged = {wire_fields(option)["type"].default: option for option in options if attrs.has(option)}
        by_type = {_json_type(option): option for option in options}

        def structure(value: Any, _: Any) -> Any:
            if (option := by_type.get(type(value))) is None:
                raise ShapeError(f"must be {' or '.join(JSON_NAMES[json_type] for json_type in by_type)}")
            if tagged and type(value) is dict:
                if not isinstance(tag := value.get("type"), str) or tag not in tagged:
                    raise ShapeError(f"must be one of: {', '.join(map(str, tagged))}", "type")
                option = tagged[tag]
            return hook_for(option)(value, option)

        return structure

    def record(cls: type) -> Hook:
        kinds = {key: (field.name, _unless_absent(field.type)) for key, field in fields_of(cls).items()}
        fields = {key: (name, hook_for(kind), kind) for key, (name, kind) in kinds.items()}
        required = [key for key, field in fields_of(cls).items() if field.default is attrs.NOTHING]

        def structure(value: Any, _: Any) -> Any:
            _expect(value, dict)
            found = {}
            for key, item in value.items():
                if key in fields:
                    name, hook, kind = fields[key]
                    if kind is str and type(item) is str and item.isascii():  # as most are, and a log has millions
                        found[name] = item
                    elif item is not None:
                        try:
                            found[name] = hook(item, kind)
                        except ShapeError as error:
                            raise error.below(key) from None
                elif strict:
                    raise ShapeError(f"is not a known field (known: {', '.join(fields) or 'none'})", key)
            for key in required:
                if value.get(key) is None:
                    raise ShapeError("is required", key)
            return cls(**found)

        return structure

    converter.register_structure_hook_func(lambda kind: kind is Any, _anything)
    for scalar in (str, int, float, bool):
        converter.register_structure_hook(scalar, _scalar)
    converter.register_structure_hook_factory(_has_origin(Literal), _literal)
    converter.register_structure_hook_factory(_has_origin(list), sequence)
    converter.register_structure_hook_factory(_has_origin(dict), mapping)
    converter.register_structure_hook_factory(is_union, union)
    converter.register_structure_hook_factory(attrs.has, record)
    return converter


_STRICT, _LENIENT = _converter(strict=True), _converter(strict=False)
_BY_OWN_NAMES = _converter(strict=True, fields_of=attrs.fields_dict)


def structure(data: Any, kind: type[T], *, strict: bool = True) -> T:
    """Raise `ShapeError` for data that does not fit. Unknown fields are refused if `strict`, else ignored."""
    return (_STRICT if strict else _LENIENT).structure(data, kind)


def reader_of(kind: type[T]) -> Callable[[Any], T]:
    """As `structure` when it is not strict, for a great many values: to look a large union up is slow."""
    hook = functools.cache(lambda: _LENIENT.get_structure_hook(kind))
    return lambda data: hook()(data, kind)


def structure_by_own_names(data: Any, kind: type[T]) -> T:
    """As `structure`, for data whose names are not in camelCase but as the class has them."""
    return _BY_OWN_NAMES.structure(data, kind)


def unstructure(value: Any) -> Any:
    """Leave out absent fields but keep defaults, since union tags are defaults."""
    if isinstance(value, list):
        return [unstructure(item) for item in value]
    cls: type = type(value)
    if (names := _names_of(cls)) is None:
        return value
    found = {}
    for key, name in names:
        if (item := getattr(value, name)) is not None:
            found[key] = item if type(item) in _SCALARS else unstructure(item)
    return found


@functools.cache
def _names_of(cls: type) -> list[tuple[str, str]] | None:
    return [(key, field.name) for key, field in wire_fields(cls).items()] if attrs.has(cls) else None

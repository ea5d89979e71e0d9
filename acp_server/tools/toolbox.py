"""The tools of a session: what a model is offered, how its calls are read, and how they are shown."""

import functools
import importlib
import pkgutil
import posixpath
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import attrs

from acp_server import tools
from acp_server.core.calls import parse_arguments
from acp_server.core.history import Call, ToolSpec
from acp_server.core.state import new_id
from acp_server.core.wording import location, one_line
from acp_server.protocol.codec import Json, choices, is_union, structure_by_own_names
from acp_server.protocol.schema import SCALARS
from acp_server.protocol.session import Item
from acp_server.tools.arguments import renamed, retyped
from acp_server.tools.base import Need, Tool, ToolError, Toolset

# Models favour the tools that they are offered first. Other modules follow by name.
FIRST_MODULES = ("shell", "files", "patch", "search", "jobs", "plan", "agents")
# They have no built-in tool, and only a session with hooks or MCP servers imports them.
OPTIONAL_MODULES = ("foreign_calls", "mcp", "servers")


class BuiltInTools:
    """The `TOOLS` of each module in this package."""

    def tools(self) -> Iterable[Tool[Any]]:
        return _discover()


@functools.cache
def _discover() -> list[Tool[Any]]:
    names = dict.fromkeys([*FIRST_MODULES, *(module.name for module in pkgutil.iter_modules(tools.__path__))])
    modules = (importlib.import_module(f"{tools.__name__}.{name}") for name in names if name not in OPTIONAL_MODULES)
    return [tool for module in modules for tool in getattr(module, "TOOLS", ())]


class Toolbox:
    def __init__(self, *toolsets: Toolset) -> None:
        self._toolsets = toolsets
        self._specs: dict[bool, list[ToolSpec]] = {}

    @functools.cached_property
    def _by_name(self) -> dict[str, Tool[Any]]:
        return {tool.name: tool for toolset in self._toolsets for tool in toolset.tools()}

    def plus(self, toolset: Toolset) -> "Toolbox":
        return Toolbox(*self._toolsets, toolset)

    def find(self, name: str) -> Tool[Any] | None:
        return self._by_name.get(name)

    def specs(self, *, short: bool, has: Collection[Need] = ()) -> list[ToolSpec]:
        if short not in self._specs:
            self._specs[short] = [
                ToolSpec(name=name, description=words.description, parameters=_schema(tool.arguments, words.parameters))
                for name, tool in self._by_name.items()
                if (words := tool.short_words if short else tool.words)
            ]
        return [spec for spec in self._specs[short] if self._by_name[spec.name].needs in (None, *has)]

    def parse(self, call: Call, offered: Sequence[ToolSpec]) -> tuple[Tool[Any], Any]:
        if (tool := self.find(call.name)) is None:
            names = ", ".join(spec.name for spec in offered if self.find(spec.name))
            raise ToolError(f"There is no tool named {call.name[:80]!r}. The tools are: {names}.")
        try:
            tool, _, meant = self._redirected(tool, parse_arguments(call))
            return tool, meant if tool.arguments is dict else structure_by_own_names(meant, tool.arguments)
        except ValueError as error:
            problem = str(error)[:300]
            raise ToolError(f"The arguments of {call.name} must be a JSON object that fits it: {problem}.") from None

    def name_meant(self, call: Call) -> str:
        """Of the tool that it is for, whether or not there is one."""
        with suppress(ValueError):
            if (tool := self.find(call.name)) and (other := tool.redirect(_as_meant(tool, parse_arguments(call)))):
                return other[0]
        return call.name

    def _redirected(self, tool: Tool[Any], given: Json) -> tuple[Tool[Any], Json, Json]:
        """With the arguments as they are shown, and as they are meant."""
        other = tool.redirect(meant := _as_meant(tool, given))
        if other and (found := self.find(other[0])):
            return found, other[1], _as_meant(found, other[1])
        return tool, given, meant

    def describe(self, call: Call, root: Path) -> Item:
        """For any call, however malformed."""
        tool = self.find(call.name)
        arguments: Json = {}
        meant = arguments
        with suppress(ValueError):
            meant = arguments = parse_arguments(call)
            if tool:
                tool, arguments, meant = self._redirected(tool, arguments)
        name = tool.name if tool else call.name
        subject, place = (tool.subject(meant), tool.place(meant)) if tool else ("", None)
        return Item(
            id=new_id(),
            kind="tool",
            name=name,
            arguments=arguments,
            title=one_line(f"{name} {subject}"),
            label=one_line(f"{(tool and tool.verb) or name} {subject}"),
            category=tool.category if tool else "other",
            locations=[location(root, Path(posixpath.normpath(root / place[0])), place[1])] if place else None,
        )


def _as_meant(tool: Tool[Any], given: Json) -> Json:
    if tool.arguments is dict:
        return tool.restate(given)
    return retyped(tool.restate(renamed(given, tool.arguments, tool.aliases)), tool.arguments, tool.aliases)


def _schema(kind: Any, descriptions: Mapping[str, str] | None = None) -> Json:
    """Only the plain part of JSON Schema, which every host and chat template takes."""
    if is_union(kind):
        return _schema(choices(kind)[0])
    if get_origin(kind) is Literal:
        return {"type": "string", "enum": list(get_args(kind))}
    if get_origin(kind) is list:
        return {"type": "array", "items": _schema(get_args(kind)[0])}
    if get_origin(kind) is dict:
        return {"type": "object", "additionalProperties": True}
    if not attrs.has(kind):
        return {"type": SCALARS[kind]}
    fields = [field for field in attrs.fields(kind) if descriptions is None or field.name in descriptions]
    described = {name: {"description": text} for name, text in (descriptions or {}).items() if text}
    return {
        "type": "object",
        "properties": {field.name: _schema(field.type) | described.get(field.name, {}) for field in fields},
        "required": [field.name for field in fields if field.default is attrs.NOTHING],
    }

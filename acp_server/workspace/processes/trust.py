"""Which places the agent can write, and so from where no code may be loaded outside the sandbox.

`acp` imports this before anything else, so it imports only what Python has loaded by then.
"""

import os
import sys

from acp_server import __version__

PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(os.path.realpath(__file__))))
SYSTEM_PROGRAMS = ("/usr/bin", "/bin")
_BESIDE = os.path.dirname(PACKAGE)
# As after `pip install --user` or `--target`, and unlike a checkout.
_IS_INSTALLED = os.path.isdir(f"{_BESIDE}/acp_server-{__version__}.dist-info")
_MAX_LINKS = 40

# Replaced and never changed, since threads read it.
_writable: frozenset[str] = frozenset()


def distrust(*places: str | os.PathLike[str]) -> None:
    """From here on, this process neither imports nor starts anything that is in `places` or is reached through them."""
    global _writable
    if new := {os.path.realpath(place) for place in places} - _writable:
        _writable |= new
        restrict_imports()


def distrusted() -> frozenset[str]:
    return _writable


def restrict_imports(*also_writable: str) -> None:
    if sys.pycache_prefix and not is_trusted(sys.pycache_prefix, *also_writable):
        sys.pycache_prefix = None
    if (kept := import_path(*also_writable)) != sys.path:
        sys.path[:] = kept
        # A package finds its modules by the name under which it was imported, which may lead through a link.
        for module in list(sys.modules.values()):
            if isinstance(folders := getattr(module, "__dict__", {}).get("__path__"), list):
                folders[:] = map(os.path.realpath, folders)


def import_path(*also_writable: str | os.PathLike[str]) -> list[str]:
    """`sys.path` without what the agent can write, except for acp's own installation, which is guarded instead."""
    kept = []
    for entry in filter(os.path.isabs, sys.path):
        if is_trusted(entry, *also_writable):
            kept.append(entry)
        elif any(is_within(os.path.realpath(entry), folder) for folder in _libraries()):
            kept.append(os.path.realpath(entry))
    return kept


def is_trusted(path: str, *also_writable: str | os.PathLike[str]) -> bool:
    """Whether `path` is absolute, and the agent can change neither it nor any folder or link on the way to it."""
    if not path.startswith("/") or (names := names_on_the_way(path)) is None:
        return False
    places = tuple(map(_with_slash, (*_writable, *map(os.path.realpath, also_writable))))
    return not any(_with_slash(name).startswith(places) for name in names)


def names_on_the_way(path: str) -> list[str] | None:
    """Every entry that the kernel looks up to reach an absolute path. None for a loop of links."""
    names, here, links = ["/"], "/", 0
    pending = path.split("/")[::-1]
    while pending:
        if (part := pending.pop()) in ("", "."):
            continue
        name = os.path.dirname(here) if part == ".." else f"{here.rstrip('/')}/{part}"
        names.append(name)
        try:
            target = os.readlink(name)
        except (OSError, ValueError):
            here = name
            continue
        if (links := links + 1) > _MAX_LINKS:
            return None
        here = "/" if os.path.isabs(target) else here
        pending += target.split("/")[::-1]
    return names


def installation(workspace: str) -> list[str]:
    """The real paths of acp's code, its dependencies and its interpreter, as far as they lie inside `workspace`."""
    parts = [PACKAGE, sys.executable, *_libraries(), *SYSTEM_PROGRAMS]
    for prefix in (sys.prefix, sys.base_prefix):
        parts += [prefix, f"{prefix}/bin", f"{prefix}/pyvenv.cfg"]
    inside = {path for path in map(os.path.realpath, parts) if path != workspace and is_within(path, workspace)}
    tops = (path for path in inside if not any(is_within(path, other) for other in inside - {path}))
    return sorted(filter(os.path.exists, tops))


def is_within(path: str, folder: str) -> bool:
    return _with_slash(path).startswith(_with_slash(folder))


def _with_slash(path: str) -> str:
    return comparable(path if path.endswith("/") or not path else f"{path}/")


def comparable(path: str) -> str:
    """The same for all spellings of a name. On macOS, names ignore case and how an accent is encoded."""
    if sys.platform != "darwin":
        return path
    import unicodedata

    return unicodedata.normalize("NFD", path).casefold()


def _libraries() -> list[str]:
    """Where the standard library and acp's dependencies are."""
    release = f"python{sys.version_info.major}.{sys.version_info.minor}"
    folders = [f"{prefix}/{lib}/{release}" for prefix in (sys.prefix, sys.base_prefix) for lib in ("lib", "lib64")]
    if os.path.expanduser(f"~/.local/lib/{release}/site-packages") in sys.path:
        folders.append(os.path.expanduser(f"~/.local/lib/{release}"))
    return [*map(os.path.realpath, folders), *([_BESIDE] if _IS_INSTALLED else [])]

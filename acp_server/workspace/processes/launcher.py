"""How every program is started that is not the model's command: from a trusted place, in a clean environment.

A `Launch` suits `subprocess`, `anyio` and `asyncio` alike. What counts as trusted is up to `trust.distrust`.
"""

import errno
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from acp_server.workspace.processes import trust

# All that a helper inherits, unless it is given more.
_BASICS = re.compile(r"PATH|HOME|LANG|LC_\w+|TZ|(DY)?LD_LIBRARY_PATH")
# Lists of files or folders from which the loader, the C library, OpenSSL or a GPU driver takes code.
_NATIVE_CODE = re.compile(
    r"(DY)?LD_(PRELOAD|AUDIT|INSERT_LIBRARIES|\w+_PATH)|OPENSSL_(CONF|MODULES|ENGINES)|VK_\w*(FILES|FILENAMES|PATH)"
    r"|OCL_ICD_\w+|(GCONV|GGML_BACKEND|CUDA_INJECTION64)_PATH"
)
_SCRIPTS = re.compile(r"PYTHON\w+|GIT_\w+|BASH_\w+|ENV|RIPGREP_CONFIG_PATH")
_SECRETS = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)

_found: dict[object, str | None] = {}


class Launch(NamedTuple):
    argv: list[str]
    env: dict[str, str]


def find(name: str) -> str | None:
    """The first program of that name on our PATH that the agent cannot have written."""
    for path in [name] if os.path.isabs(name) else [f"{folder.rstrip('/')}/{name}" for folder in _our_path()]:
        if os.access(path, os.X_OK) and os.path.isfile(path):
            if trust.is_trusted(path):
                return path
            # A workspace may hold the whole system. These folders are then guarded.
            if all(os.path.dirname(each) in trust.SYSTEM_PROGRAMS for each in (path, os.path.realpath(path))):
                return os.path.realpath(path)
    return None


def find_again(name: str) -> str | None:
    """The same for a program that every step needs. As in a shell, one that was found stays while it is there."""
    key = name, os.environ.get("PATH"), trust.distrusted()
    if not ((path := _found.get(key)) and os.access(path, os.X_OK)):
        path = _found[key] = find(name)
    return path


def _our_path() -> list[str]:
    """Its absolute entries. `os.get_exec_path` juggles warning filters, which is slow and not safe in threads."""
    return [folder for folder in os.environ.get("PATH", os.defpath).split(os.pathsep) if folder[:1] == "/"]


def program(name: str, *arguments: str) -> Launch:
    """A program such as git. Raises FileNotFoundError if there is no trusted one."""
    return Launch([_require(name), *arguments], _environment({}))


def wrapper(name: str, *arguments: str) -> Launch:
    """As `program`, for one that looks nothing up on its PATH, which saves judging every entry of ours."""
    return Launch([_require(name), *arguments], _environment({}, with_path=False))


def _require(name: str) -> str:
    if (path := find(name)) is None:
        raise FileNotFoundError(errno.ENOENT, f"{name} is not installed outside the workspace")
    return path


def python(module: str, *arguments: str, env: Mapping[str, str] | None = None) -> Launch:
    """One of our modules, in a Python that imports only from where this process does.

    It gets `env` too, without what is named like a secret and what would load code that the agent can write.
    """
    return Launch(_python(module, arguments), _environment(env or {}))


def with_secrets(launch: Launch, env: Mapping[str, str]) -> Launch:
    """For a program that fetches credentials. It gets all of `env` but what points to a place the agent can write."""

    def is_harmless(name: str, value: str) -> bool:
        places = filter(os.path.isabs, value.split(os.pathsep))
        return not _SCRIPTS.fullmatch(name) and all(map(trust.is_trusted, places))

    given = {name: value for name, value in (launch.env | dict(env)).items() if is_harmless(name, value)}
    return Launch(launch.argv, {**_screened(given), "PATH": launch.env["PATH"]})


def server(arguments: tuple[str, ...], env: Mapping[str, str], *, writable: tuple[Path, ...]) -> Launch:
    """`acp` itself, whose agent can write `writable`. It needs the key, and hands the rest of `env` on to commands."""
    return Launch(_python("acp_server", arguments, *writable), _screened(env, *writable))


def _python(module: str, arguments: tuple[str, ...], *also_writable: Path) -> list[str]:
    # -S, since `site` would put an editable install of the project on the path and import `sitecustomize` from it.
    options = ["-I", "-S", *["-B"] * sys.dont_write_bytecode, *["-Xutf8"] * sys.flags.utf8_mode]
    folder, name = os.path.split(sys.executable)
    interpreter = os.path.join(os.path.realpath(folder), name)
    if not trust.is_trusted(interpreter, *also_writable):
        interpreter = os.path.realpath(interpreter)
    bootstrap = os.path.join(trust.PACKAGE, "workspace", "processes", "bootstrap.py")
    import_path = os.pathsep.join(trust.import_path(*also_writable))
    return [interpreter, *options, bootstrap, os.path.realpath(sys.prefix), import_path, module, *arguments]


def _environment(more: Mapping[str, str], *, with_path: bool = True) -> dict[str, str]:
    basics = {name: os.environ[name] for name in filter(_BASICS.fullmatch, os.environ)}
    given = {name: value for name, value in more.items() if not (_SECRETS.search(name) or _SCRIPTS.fullmatch(name))}
    trusted = filter(trust.is_trusted, _our_path() if with_path else ())
    path = os.pathsep.join(dict.fromkeys([*trusted, *trust.SYSTEM_PROGRAMS]))
    return {**_screened(basics | given), "PATH": path}


def _screened(env: Mapping[str, str], *also_writable: Path) -> dict[str, str]:
    kept = dict(env)
    for name in filter(_NATIVE_CODE.fullmatch, env):
        entries = re.split("[: ]" if name == "LD_PRELOAD" else "[:;]", kept.pop(name))
        # The loader expands $ORIGIN and the like.
        if trusted := [entry for entry in entries if "$" not in entry and trust.is_trusted(entry, *also_writable)]:
            kept[name] = ":".join(trusted)
    return kept

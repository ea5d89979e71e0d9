"""The rules that bind every session of a workspace: those of its config file, and those that the user has stored."""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from attrs import evolve, field

from acp_server.config import workspace_file
from acp_server.config.files import MAX_CONFIG_BYTES
from acp_server.config.paths import WORKSPACE_CONFIG
from acp_server.config.rule_fields import check_fields
from acp_server.protocol.codec import structure, unstructure
from acp_server.protocol.session import Rule
from acp_server.records import frozen
from acp_server.workspace.files.disk import real, write_atomically

FORMAT = 1
MAX_LIFTED_KEPT = 1000
# The ids of rules that no request has set begin with these.
CONFIGURED, UNREADABLE = "config:", "unreadable:"
# Two writes this close together may leave a file with the same times.
_SETTLED_NS = 2 * 10**9
_NAMES_A_RULE = re.compile("|".join(workspace_file.RULE_KEYS).encode(), re.IGNORECASE)


@frozen(kw_only=True)
class StoredRules:
    version: int = FORMAT
    rules: list[Rule] = field(factory=list)
    lifted: list[str] = field(factory=list)
    """So that a request which is sent again does not bring its rule back."""


def is_configured(rule: Rule) -> bool:
    return bool(rule.standing) and rule.message_id.startswith(CONFIGURED)


def is_unreadable(rule: Rule) -> bool:
    """It stands for rules that are not known, and so lets the agent only read."""
    return bool(rule.standing) and rule.message_id.startswith(UNREADABLE)


def _named(rule: Rule, prefix: str) -> Rule:
    digest = hashlib.sha256(json.dumps(unstructure(rule)).encode()).hexdigest()
    return evolve(rule, message_id=prefix + digest[:8], standing=True)


def _unreadable(error: Exception) -> Rule:
    problem = str(error).encode(errors="replace").decode()
    text = f"The workspace's rules cannot be read, so nothing may be changed or run until that is mended: {problem}"
    return _named(Rule(session_id="", message_id="", input=text, protect=["*"]), UNREADABLE)


class _RuleFile:
    """Read again only once it has changed."""

    def __init__(self, path: Path, read: Callable[[], list[Rule]]) -> None:
        self._path, self._read = str(path), read
        self._stamp: object = None
        self._rules: list[Rule] = []

    def rules(self) -> list[Rule]:
        try:
            status = os.stat(self._path)
            stamp = status.st_ino, status.st_size, status.st_ctime_ns
            if stamp != self._stamp:
                is_settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NS
                self._rules, self._stamp = self._read(), stamp if is_settled else None
        except (FileNotFoundError, NotADirectoryError):
            return []
        except (OSError, ValueError) as error:
            return [_unreadable(error)]
        return self._rules


class StandingRules:
    """Any host may change them at any time, so each use looks at the files."""

    def __init__(self, workspace: Path, state_folder: Path) -> None:
        self._config, self._store = workspace / WORKSPACE_CONFIG, state_folder / "rules.json"
        self._files = _RuleFile(self._config, self._configured), _RuleFile(self._store, lambda: self.stored().rules)

    def in_force(self, session_id: str = "") -> list[Rule]:
        rules = (rule for file in self._files for rule in file.rules())
        return [rule if rule.session_id == session_id else evolve(rule, session_id=session_id) for rule in rules]

    def _configured(self) -> list[Rule]:
        try:
            rule = workspace_file.read_rule(self._config)
        except ValueError:
            with self._config.open("rb") as file:
                if _NAMES_A_RULE.search(file.read(MAX_CONFIG_BYTES).replace(b"\0", b"")):
                    raise
            return []
        return [_named(rule, CONFIGURED)] if rule else []

    def stored(self) -> StoredRules:
        """Raises ValueError if the store is damaged, or of another format."""
        try:
            data = json.loads(self._store.read_bytes())
            if (version := data.get("version") if isinstance(data, dict) else None) != FORMAT:
                raise ValueError(f"its version is {version!r}, and this acp reads version {FORMAT}")
            if "rules" not in data:
                raise ValueError("it has no list of rules")
            content = structure(data, StoredRules)
            for rule in content.rules:
                check_fields(rule)
        except FileNotFoundError:
            return StoredRules()
        except (OSError, ValueError, RecursionError) as error:
            raise ValueError(f"{self._store} cannot be used: {error}. Mend or delete it") from error
        return evolve(content, rules=[evolve(rule, standing=True) for rule in content.rules])

    @contextlib.contextmanager
    def changing(self) -> Iterator[StoredRules]:
        """Change its lists in place. Other hosts wait meanwhile, and it is on the disk when the block has ended."""
        folder = os.open(self._store.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            before = unstructure(content := self.stored())
            yield content
            del content.lifted[:-MAX_LIFTED_KEPT]
            if (after := unstructure(content)) != before:
                write_atomically(real(self._store), json.dumps(after, indent=1).encode(), 0o600)
                os.fsync(folder)
        finally:
            os.close(folder)

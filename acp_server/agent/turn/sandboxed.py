"""One command in the sandbox: what is set up around it, and what the user and the model are told of that."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import evolve

from acp_server.agent.jobs import Running
from acp_server.agent.ports import Ports
from acp_server.agent.scratch_keeper import ScratchKeeper
from acp_server.agent.session import Session
from acp_server.agent.tree import AgentTree
from acp_server.core import wording
from acp_server.core.facts import Owed
from acp_server.protocol.events import Notice
from acp_server.protocol.session import Rule
from acp_server.workspace.processes.commands import ShellCommand
from acp_server.workspace.sandbox import backend as sandbox
from acp_server.workspace.sandbox.confinement import Confinement
from acp_server.workspace.sandbox.guards import RESERVED
from acp_server.workspace.sandbox.lookout import Sighting, Suspect
from acp_server.workspace.sandbox.repository import git_folders
from acp_server.workspace.sandbox.symptoms import Symptom, symptoms
from acp_server.workspace.sandbox.traps import intended

if TYPE_CHECKING:
    from acp_server.workspace.sandbox.proxy import CommandProxy

IN_GIT_FOLDER = re.compile(r"\.git\b|\.lock\b|config file")
GIT_SETTINGS = re.compile(r"\bconfig\b|\bhooks\b")


def _names_files(rule: Rule) -> bool:
    return any(not glob.endswith(("/", "/**")) for glob in rule.only or ())


class SandboxedCommand:
    def __init__(self, session: Session, running: Running, confinement: Confinement) -> None:
        self.confinement = confinement
        self._session, self._running = session, running
        self._proxy: CommandProxy | None = None
        self._suspect: Suspect | None = None
        self._sighted: set[tuple[Path, bool]] = set()
        self._untold: list[str] = []

    async def prepare(self, work: ShellCommand, env: Mapping[str, str]) -> dict[str, str]:
        """Returns the variables that it needs beyond `env`."""
        session, ports = self._session, Ports.of(self._session)
        self.confinement = confinement = evolve(self.confinement, loopback=ports.loopback)
        self._proxy = await ports.proxy_for(self._running, confinement, env)
        if work.is_gone:
            return {}
        if confinement.writable:
            traps, lookout = sandbox.traps(confinement), session.checkout.lookout
            self._suspect = suspect = Suspect(
                known={trap: trap.facts() for trap in traps},
                intended=intended(self._running.text, confinement.workspace, traps),
                allowed=sandbox.may_create(confinement),
                pids=work.pids,
                report=self._report,
            )
            lookout.watch(suspect)
            work.when_gone(lambda: lookout.dismiss(suspect))
        return self._proxy.variables if self._proxy else {}

    def exited(self) -> None:
        session = self._session
        suspect, self._suspect = self._suspect, None
        if suspect:
            session.checkout.lookout.last_look(suspect)
            ScratchKeeper.of(session).after_command()

    def _report(self, sighting: Sighting) -> None:
        session, running = self._session, self._running
        if (key := (sighting.path, bool(sighting.moved_to))) in self._sighted:
            return
        self._sighted.add(key)
        path, command = self._shown(sighting.path), wording.one_line(running.text)
        if sighting.moved_to:
            shown = f"`{command}` made {path} with no approval, and other programs would run what that holds. "
            shown += f"It was moved to {sighting.moved_to}."
        else:
            shown = f"{path} appeared while `{command}` ran, and other programs run what it holds. It was left alone. "
            shown += "If it is not yours, look at it before you use git or an editor here."
        told = session.say("set_aside" if sighting.moved_to else "appeared", job=running.id, path=path)
        session.record(Notice(level="warning", text=shown))
        if running.is_job or running.has_ended:
            session.record(Owed(key=f"sighting:{running.id}:{path}", text=told))
        else:
            self._untold.append(told)

    def notes(self, output: str) -> list[str]:
        """For the model, beside this piece of the output."""
        running = self._running
        found = symptoms(running.text, output, running.exit_code, is_seatbelt=sys.platform == "darwin")
        untold, self._untold = self._untold, []
        return [*untold, *self._network_hints(found), *self._file_hints(found)]

    def _network_hints(self, found: Mapping[Symptom, str]) -> Iterator[str]:
        say, confinement = self._session.say, self.confinement
        ports = ", ".join(map(str, Ports.of(self._session).listening))
        while self._proxy and self._proxy.refused:
            host = next(iter(self._proxy.refused))
            yield say("hint_host", host=wording.quoted([host]), why=self._proxy.refused.pop(host))
        if confinement.network:
            if "refused" in found and ports:
                yield say("hint_refused_outside", ports=ports)
        elif "refused" in found:
            yield say("hint_refused", ports=ports or "none")
        elif "offline" in found:
            yield say(
                "hint_only_http" if confinement.hosts else "hint_offline" if confinement.writable else "hint_mode"
            )

    def _file_hints(self, found: Mapping[Symptom, str]) -> Iterator[str]:
        session, confinement = self._session, self.confinement
        say, root = session.say, confinement.workspace
        if "cross_device" in found:
            yield say("hint_cross_device")
        if not (lines := "\n".join(found.get(kind, "") for kind in ("read_only", "busy")).strip()):
            return
        if not confinement.writable:
            yield say("hint_mode")
            return
        if IN_GIT_FOLDER.search(lines) and (hint := self._git_hint(lines)):
            yield hint
            return
        parts = {part for path in confinement.protected if path.is_relative_to(root) for part in self._parts(path)}
        words = set(re.split(r"[\s/'\"`‘’:,]+", lines))
        for rule in AgentTree.of(session).protections(session):
            for wording_of, globs in (("protected_hint", rule.protect), ("only_hint", rule.only)):
                if globs:
                    yield say(wording_of, globs=wording.quoted(globs), words=wording.rule_quote(rule))
        if confinement.only_folders is not None:
            if any(map(_names_files, AgentTree.of(session).protections(session))):
                yield say("only_hint_files")
            return
        if "busy" in found and (words & {*parts, *RESERVED}):
            yield say("hint_busy")
        elif "read_only" in found and not words & parts:
            yield say("sandbox_hint")

    def _git_hint(self, lines: str) -> str | None:
        say, folders = self._session.say, git_folders(self.confinement.workspace)
        if not folders or not (".git" in lines or re.search(r"\bgit\b", self._running.text)):
            return None
        if GIT_SETTINGS.search(lines):
            config, hooks = (self._shown(folders[-1] / name) for name in ("config", "hooks"))
            return say("hint_git_settings", config=config, hooks=hooks)
        return say("hint_git") if ".git" in lines and not self.confinement.git else None

    def _parts(self, path: Path) -> tuple[str, ...]:
        return path.relative_to(self.confinement.workspace).parts

    def _shown(self, path: Path) -> str:
        root = self.confinement.workspace
        return os.fspath(path.relative_to(root) if path.is_relative_to(root) else path)

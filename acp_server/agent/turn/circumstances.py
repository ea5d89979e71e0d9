"""Gathers what the policy decides on."""

import os
from pathlib import Path

from attrs import evolve

from acp_server.agent.guard import Guard
from acp_server.agent.session import Session
from acp_server.agent.tree import AgentTree
from acp_server.agent.turn.permit import Permit
from acp_server.config.prefixes import PrefixGrant
from acp_server.core.command_grants import HARMLESS
from acp_server.core.effects import Execute
from acp_server.core.grants import CommandGrant, Grant
from acp_server.core.policy import Circumstances
from acp_server.protocol.session import Rule
from acp_server.workspace.processes import trust


def circumstances(permit: Permit) -> Circumstances:
    session, tree = permit.session, AgentTree.of(permit.session)
    grants = _grants(session)
    try:
        grants += (_moved(session, grant) for grant in session.project.prefixes.grants())
    except (ValueError, OSError) as error:
        tree.warn_once(session, f"The allowed command prefixes are not in use: {error}")
    given = without_prefixes(permit, tree.protections(session))
    return evolve(given, grants=grants, shadowed=_shadowed(permit) if permit.runs_command else ())


def without_prefixes(permit: Permit, rules: list[Rule]) -> Circumstances:
    """Prefixes take a look at the disk, so they are left out until a command would ask."""
    grants = [grant for grant in _grants(permit.session) if not isinstance(grant, PrefixGrant)]
    return Circumstances(mode=permit.mode, rules=rules, grants=grants, has_sandbox=permit.has_sandbox)


def _grants(session: Session) -> list[Grant]:
    return [_moved(session, grant) for agent in session.lineage for grant in agent.state.grants]


def _moved(session: Session, grant: Grant) -> Grant:
    """In a worktree, a grant for a path of the workspace covers its copy."""
    if not (isinstance(grant, CommandGrant | PrefixGrant) and (isolation := session.checkout.isolation)):
        return grant
    return evolve(grant, paths=sorted(str(isolation.seclusion.counterpart(Path(path)) or path) for path in grant.paths))


async def guard_for(permit: Permit, rules: list[Rule]) -> Guard:
    command = next((effect.command for effect in permit.effects if isinstance(effect, Execute)), None)
    is_unconfined = permit.mode == "full" or not permit.has_sandbox
    return await Guard.over(permit.session.checkout.root, rules, command, is_unconfined=is_unconfined)


def _shadowed(permit: Permit) -> set[str]:
    session = permit.session
    entries = os.get_exec_path(AgentTree.of(session).environment(session).env)
    writable = [entry for entry in entries if not trust.is_trusted(entry)]
    root = session.checkout.root
    found = {name for name in (*HARMLESS, "git") if any(os.path.lexists(root / entry / name) for entry in writable)}
    # After a `cd`, a relative entry is another folder.
    return found if all(map(os.path.isabs, entries)) else {*found, "cd"}

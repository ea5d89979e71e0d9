"""What a client has granted for one run. It is kept in memory only, and ends when the session is idle."""

from collections.abc import Mapping, Sequence

from attrs import evolve

from acp_server.agent.session import Feature, Session
from acp_server.agent.turn.circumstances import circumstances
from acp_server.agent.turn.permit import Permit
from acp_server.agent.validation import invalid
from acp_server.config.prefixes import PrefixGrant
from acp_server.core import allowances, policy
from acp_server.core.allowances import RunRights
from acp_server.core.effects import Effect, host_entries
from acp_server.protocol.allowance import MAX_ALLOWED_CHARACTERS, MAX_ALLOWED_ENTRIES, Allowance, Remedy
from acp_server.workspace.files.disk import FileProblem
from acp_server.workspace.sandbox import backend as sandbox


class RunGrants(Feature):
    rights = RunRights()


def checked(session: Session, env: Mapping[str, str], given: Allowance | None) -> RunRights:
    if given is None:
        return RunRights()
    for name, entries in (("prefixes", given.prefixes), ("paths", given.paths), ("tools", given.tools)):
        if len(entries or ()) > MAX_ALLOWED_ENTRIES:
            raise invalid(f"allow.{name}", f"may have at most {MAX_ALLOWED_ENTRIES} entries")
        if not all(entry.strip() and len(entry) <= MAX_ALLOWED_CHARACTERS for entry in entries or ()):
            raise invalid(f"allow.{name}", f"must each have 1 to {MAX_ALLOWED_CHARACTERS:,} characters")
    try:
        prefixes = tuple(PrefixGrant(prefix=prefix).prefix for prefix in given.prefixes or ())
    except ValueError as error:
        raise invalid("allow.prefixes", f"is refused: {error}") from None
    try:
        hosts = host_entries(given.hosts or ())
    except ValueError as error:
        raise invalid("allow.hosts", str(error)) from None
    try:
        # For a worktree, which may not be made yet, a path is looked up in the workspace and stands for its copy.
        own, home = (
            each.resolver(env, is_sandboxed=False) for each in (session.checkout, session.project.checkouts.home)
        )
        paths = tuple(own(path) if home(path).is_private else home(path) for path in given.paths or ())
    except FileProblem as error:
        raise invalid("allow.paths", f"is refused: {error}") from None
    if private := next((path for path in paths if path.is_private), None):
        raise invalid("allow.paths", f"names {private.given}, which is private configuration or state")
    tools = tuple(given.tools or ())
    return RunRights(prefixes=prefixes, paths=paths, hosts=hosts, network=bool(given.network), tools=tools)


def hold(session: Session, rights: RunRights) -> None:
    """Call it once the request has started its turn."""
    if session.turn:
        RunGrants.of(session).rights |= rights


def end_if_idle(session: Session) -> None:
    if not session.turn:
        RunGrants.of(session).rights = RunRights()


def _in_force(session: Session) -> RunRights:
    own = RunGrants.of(session).rights
    rights = own | _in_force(session.parent) if session.parent else own
    if not (isolation := session.checkout.isolation):
        return rights
    copies = (evolve(path, real=isolation.seclusion.counterpart(path.real) or path.real) for path in rights.paths)
    return evolve(rights, paths=tuple(copies))


def applied(permit: Permit, verdict: policy.Verdict) -> policy.Verdict:
    """Without the questions that were answered ahead."""
    if not isinstance(verdict, policy.Ask) or (rights := _in_force(permit.session)) == RunRights():
        return verdict
    return allowances.applied(rights, verdict, circumstances(permit))


def hosts_that_suffice(permit: Permit, effects: Sequence[Effect]) -> list[str] | None:
    return allowances.hosts_that_suffice(_in_force(permit.session), effects, circumstances(permit))


def remedy(permit: Permit) -> Remedy | None:
    """For a call that was denied. No setting widens a turn or a sub-agent that is there only to read."""
    session = permit.session
    is_reader = any(agent.turn and agent.turn.traits.widest_mode == "readOnly" for agent in session.lineage)
    if is_reader or permit.mode != session.root.state.settings.permissions:
        return None
    given = circumstances(permit)
    return allowances.remedy(_in_force(session), permit.effects, given, can_limit_hosts=sandbox.can_limit_hosts())

"""The list of sessions for somebody who keeps an eye on all of them: its order, its words and its figures."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from weakref import WeakKeyDictionary

import anyio
from attrs import evolve

from acp_server.agent.journal import decode
from acp_server.agent.registry import Registry
from acp_server.agent.tallies import Tallies
from acp_server.core.cost import Cost
from acp_server.core.wording import changed_lines
from acp_server.protocol.changes import DiffResult
from acp_server.protocol.errors import AgentError
from acp_server.protocol.events import ActivityChanged
from acp_server.protocol.requests import SessionsResult
from acp_server.protocol.session import ChangeCount, SessionInfo
from acp_server.store.log import Log

PATIENCE_SECONDS = 0.5
# Of the idle sessions that nobody has looked at yet, each list reads only so many.
IDLE_AT_ONCE = 25
ENDINGS = {"crash": "Crashed", "failed": "Failed", "interrupted": "Interrupted"}

Differ = Callable[[str], Awaitable[DiffResult]]

_tallies: WeakKeyDictionary[Registry, Tallies] = WeakKeyDictionary()


def _below(key: str, children: Mapping[str | None, list[str]]) -> Iterator[str]:
    yield key
    for child in children.get(key, ()):
        yield from _below(child, children)


def ordered(sessions: Sequence[SessionInfo]) -> list[SessionInfo]:
    """Trees that need an answer, then those at work, which keep their places; then the rest, the last used first."""
    by_id, children = {each.session_id: each for each in sessions}, defaultdict(list)
    for each in sorted(sessions, key=lambda each: each.created_at):
        children[each.parent_session_id if each.parent_session_id in by_id else None].append(each.session_id)

    def rank(tree: list[SessionInfo]) -> tuple[bool, bool, float]:
        is_idle = all(each.activity == "idle" for each in tree)
        asks = any(each.needs_answer or each.activity == "approval" for each in tree)
        return not asks, is_idle, -max(each.updated_at for each in tree) if is_idle else -tree[0].created_at

    trees = ([by_id[key] for key in _below(root, children)] for root in children[None])
    return [each for tree in sorted(trees, key=rank) for each in tree]


def label_of(activities: Sequence[str], doing: str | None, ending: str | None, *, has_proposal: bool) -> str:
    """From a session's activity and then its sub-agents', its own label, and its last turn's cause or outcome."""
    if "approval" in activities:
        return "Needs an answer"
    if activities[0] != "idle":
        return doing or "Working"
    if has_proposal:
        return "Plan needs an answer"
    return ENDINGS.get(ending or "", "Idle") if set(activities) == {"idle"} else "A sub-agent is at work"


def _doing(log: Log, session_id: str) -> str | None:
    body = log.last_containing(session_id, '"type":"activity","activity":')
    event = decode(body) if body else None
    return event.label if isinstance(event, ActivityChanged) and event.activity != "idle" else None


async def _changes(registry: Registry, diff: Differ, session_id: str) -> ChangeCount | None:
    try:
        files = (await diff(session_id)).files
        if not files:
            return None
        applied = False
        if registry.owner_of(session_id) == session_id == registry.root_row(session_id).id:
            from acp_server.agent.isolation.removal import is_applied  # not at the top: most have no worktree

            applied = await is_applied(registry.checkouts, session_id)
    except AgentError:  # `agent/diff` says why
        return None
    added, removed = await anyio.to_thread.run_sync(changed_lines, "".join(file.diff for file in files))
    return ChangeCount(files=len(files), added=added, removed=removed, applied=applied or None)


async def overview(registry: Registry, listed: Sequence[SessionInfo], diff: Differ) -> SessionsResult:
    log, sessions = registry.project.log, ordered(listed)
    if registry not in _tallies:
        _tallies[registry] = Tallies(log, registry.project.tasks)
    tallies, rows = _tallies[registry], {row.id: row for row in log.sessions()}
    children: dict[str | None, list[str]] = defaultdict(list)
    for row in rows.values():  # with the sub-agents that a rewind took away: they were paid for
        if not row.is_unfinished_copy:
            children[row.parent].append(row.id)
    activities = {each.session_id: each.activity for each in sessions}
    doing = {key: _doing(log, key) for key, activity in activities.items() if activity != "idle"}
    roots = (each.session_id for each in sessions if not each.parent_session_id and each.session_id in rows)
    behind = [rows[key] for root in roots for key in _below(root, children) if tallies.is_behind(rows[key])]
    working = [row for row in behind if activities.get(row.id, "idle") != "idle"]
    idle = islice((row for row in behind if activities.get(row.id, "idle") == "idle"), IDLE_AT_ONCE)
    with anyio.move_on_after(PATIENCE_SECONDS):
        await tallies.catch_up([*working, *idle], partial(_changes, registry, diff))
    await tallies.save(rows)

    def is_in_turn(key: str) -> bool:
        """Also if its host has died. Only a fold could say whether that turn got past a proposal."""
        return key in rows and rows[key].activity != "idle"

    def label(info: SessionInfo, tree: list[str], has_proposal: bool) -> str:
        key = info.session_id
        ending = "crash" if is_in_turn(key) else tally.ending if (tally := tallies.of(key)) else None
        states = [activities.get(each, "idle") for each in tree]
        return label_of(states, doing.get(key), ending, has_proposal=has_proposal)

    def described(info: SessionInfo) -> SessionInfo:
        tree = list(_below(info.session_id, children))
        found = [tallies.of(key) for key in tree]
        has_proposal = bool(found[0] and found[0].has_proposal) and not is_in_turn(info.session_id)
        asks = has_proposal or any(activities.get(key) == "approval" for key in tree)
        return evolve(
            info,
            label=label(info, tree, has_proposal),
            needs_answer=asks or None,
            place=info.place or ("worktree" if info.worktree else "workspace"),
            changes=found[0].changes if found[0] else None,
            cost_usd=sum((tally.cost if tally else Cost.of(None) for tally in found), Cost()).usd or None,
        )

    return SessionsResult(sessions=ordered(list(map(described, sessions))))

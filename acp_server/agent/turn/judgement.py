"""What one call would do, and what the policy and the user's answers make of that. Nothing here waits."""

from collections.abc import Sequence
from typing import Any

from attrs import evolve

from acp_server.agent.tree import AgentTree
from acp_server.agent.turn import run_grants
from acp_server.agent.turn.call_paths import CallPaths
from acp_server.agent.turn.circumstances import circumstances, without_prefixes
from acp_server.agent.turn.permit import Permit
from acp_server.core import policy
from acp_server.core.effects import Effect, Execute, External, Read, changed_paths
from acp_server.core.grants import grant_for
from acp_server.protocol.session import Rule
from acp_server.tools.base import Tool
from acp_server.workspace.files.resolver import ResolvedPath
from acp_server.workspace.sandbox import backend as sandbox


class Judgement:
    def __init__(self, permit: Permit, tool: Tool[Any], arguments: Any) -> None:
        self.tool, self.arguments = tool, arguments
        self._permit, self._tree = permit, AgentTree.of(permit.session)
        self._later_effects: list[Effect] = []
        self._approved: list[object] | None = None
        self._only_hosts: list[str] | None = None

    def effects(self) -> list[Effect]:
        effects = [*self.tool.effects(self.arguments, self._resolve), *self._later_effects]
        if self._only_hosts:
            return policy.limited_to(effects, self._only_hosts)
        names_hosts = any(isinstance(effect, Execute) and effect.hosts for effect in effects)
        return policy.unlimited(effects) if names_hosts and not sandbox.can_limit_hosts() else effects

    def _resolve(self, given: str, *, follow: bool = True) -> ResolvedPath:
        session, guard = self._permit.session, self._permit.guard
        resolver = evolve(self._tree.resolver(session), links=list(guard.survey.links.items()) if guard else [])
        return CallPaths(resolver, session.checkout.outputs / session.root.id)(given, follow=follow)

    def add(self, effect: Effect) -> None:
        self._later_effects.append(effect)
        self._approved = None

    @property
    def changes_files(self) -> bool:
        return self._permit.runs_command or any(map(changed_paths, self._permit.effects))

    def decide(self, effects: Sequence[Effect], rules: list[Rule]) -> policy.Verdict:
        verdict = policy.decide(effects, without_prefixes(self._permit, rules))
        if isinstance(verdict, policy.Ask) and any(isinstance(effect, Execute | External) for effect in effects):
            verdict = policy.decide(effects, circumstances(self._permit))
        return run_grants.applied(self._permit, verdict)

    def use_granted_hosts(self) -> None:
        """A command that asks for all of the network gets less, if that spares the user a question."""
        effects = self._permit.effects
        wants_all = any(isinstance(effect, Execute) and effect.network for effect in effects)
        is_open = wants_all and not self.is_approved and sandbox.can_limit_hosts()
        if is_open and isinstance(self.decide(effects, self._tree.protections(self._permit.session)), policy.Ask):
            granted = policy.hosts_that_suffice(effects, circumstances(self._permit))
            self._only_hosts = granted or run_grants.hosts_that_suffice(self._permit, effects)

    @property
    def is_approved(self) -> bool:
        return self._approved is not None

    def approve(self, hosts: list[str] | None) -> None:
        """The effects as they are now, with the network for these `hosts` only if there are any."""
        effects = self._permit.effects
        self._only_hosts = hosts or self._only_hosts
        self._approved = self._rights(policy.limited_to(effects, hosts) if hosts else effects)

    def unanswered(self, effects: Sequence[Effect], verdict: policy.Allow | policy.Ask) -> Sequence[policy.Concern]:
        """An answer holds for what was asked. If the call now does something else, all of that is asked anew."""
        if self._approved == self._rights(effects):
            return ()
        if isinstance(verdict, policy.Ask):
            return verdict.concerns
        changed = effects if self.is_approved else ()
        return [policy.Concern(effect, "changed") for effect in changed if not isinstance(effect, Read)]

    def _rights(self, effects: Sequence[Effect]) -> list[object]:
        return [grant_for(effect, has_sandbox=self._permit.has_sandbox) or effect for effect in effects]

    def still_holds(self) -> bool:
        session, permit = self._permit.session, self._permit
        rules, guarded = self._tree.protections(session), permit.guard.rules if permit.guard else []
        if permit.mode != self._tree.mode(session) or guarded != (rules if self.changes_files else []):
            return False
        verdict = self.decide(effects := self.effects(), rules)
        return effects == permit.effects and not (isinstance(verdict, policy.Deny) or self.unanswered(effects, verdict))

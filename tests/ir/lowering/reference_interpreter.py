"""A reference interpreter for the machines of `charts`, on an explicit state configuration."""

from copy import copy
from fractions import Fraction


class BlockedChoice(Exception):
    """No guard of a choice holds."""


class InfiniteCycle(Exception):
    """A completion transition fires twice in one dispatch, which this oracle does not model."""


class PendingPick(Exception):
    pass


def enumerate_outcomes(run):
    """Yield the result and the probability of `run(pick)` for every sequence of picks."""
    pending = [((), Fraction(1))]
    while pending:
        picks, probability = pending.pop()
        remaining = list(picks)

        def pick_index(count, remaining=remaining):
            if count > 1 and not remaining:
                raise PendingPick(count)
            return remaining.pop(0) if count > 1 else 0

        try:
            yield run(pick_index), probability
        except PendingPick as request:
            (count,) = request.args
            pending += [((*picks, index), probability / count) for index in range(count)]


def iter_enclosing_regions(vertex):
    while vertex:
        yield vertex.region
        vertex = vertex.region.parent


def get_ancestors(vertex):
    return [region.parent for region in iter_enclosing_regions(vertex) if region.parent]


def sort_inner_first(regions):
    for region in regions:
        for vertex in region.vertices:
            yield from sort_inner_first(vertex.regions)
        yield region


class ReferenceInterpreter:
    """Guards are `n = k` or `n <> k`, and each exit adds 1 to `n`, modulo 3."""

    def __init__(self, machine):
        self.machine, self.active, self.history = machine, {}, {}
        self.log, self.n = [], 0
        self.completed, self.selected, self.pick = set(), [], None
        for region in machine.regions:
            self.enter_region(region, None)

    def send_event(self, event, pick):
        """Return a copy after `event` or `tick`, with its log, or None if the event is rejected."""
        successor = copy(self)
        successor.active, successor.history = dict(self.active), dict(self.history)
        successor.log, successor.completed, successor.pick = [], set(), pick
        try:
            if event == "tick":
                successor.dispatch_completions(is_retry=True)
            elif successor.run_to_completion(event):
                successor.dispatch_completions(is_retry=False)
            else:
                return None
        except BlockedChoice:
            return None
        return successor

    def get_outgoing(self, vertex):
        return [
            transition for transition in self.machine.transitions if transition.source is vertex
        ]

    def evaluate_guard(self, transition, n):
        if transition.is_else:
            others = (other for other in self.get_outgoing(transition.source) if not other.is_else)
            return not any(self.evaluate_guard(other, n) for other in others)
        if transition.guard is None:
            return True
        _, sign, number = transition.guard.text.split()
        return (n == int(number)) == (sign == "=")

    def is_enabled(self, transition, n):
        target = transition.target
        downstream = (self.is_enabled(successor, n) for successor in self.get_outgoing(target))
        return self.evaluate_guard(transition, n) and (target.kind != "junction" or any(downstream))

    def get_enabled(self, state, event):
        return [
            transition
            for transition in self.get_outgoing(state)
            if [trigger.name for trigger in transition.triggers] == ([event] if event else [])
            and self.is_enabled(transition, self.n)
        ]

    def get_scope(self, transition):
        target_regions = list(iter_enclosing_regions(transition.target))
        if transition.kind == "local":
            return next(region for region in target_regions if region.parent is transition.source)
        return next(
            region
            for region in iter_enclosing_regions(transition.source)
            if region in target_regions
        )

    def exits_state(self, transition, state):
        if transition.kind == "internal":
            return False
        target = transition.target
        downstream = (self.exits_state(successor, state) for successor in self.get_outgoing(target))
        return self.get_scope(transition) in iter_enclosing_regions(state) or (
            target.kind == "junction" and all(downstream)
        )

    def get_conflicts(self, one, transitions):
        return [
            other
            for other in transitions
            if other is not one
            and (
                one.source is other.source
                or self.exits_state(one, other.source)
                or self.exits_state(other, one.source)
            )
        ]

    def run_to_completion(self, event):
        """Fire a maximal set of transitions without conflicts; return whether any was enabled."""
        states = (self.active.get(region) for region in sort_inner_first(self.machine.regions))
        enabled = [transition for state in states for transition in self.get_enabled(state, event)]
        selected = [
            transition
            for transition in enabled
            if not any(
                transition.source in get_ancestors(other.source)
                for other in self.get_conflicts(transition, enabled)
            )
        ]
        while contested := [
            transition for transition in selected if self.get_conflicts(transition, selected)
        ]:
            discarded = self.get_conflicts(contested[self.pick(len(contested))], selected)
            selected = [transition for transition in selected if transition not in discarded]
        self.selected, before = selected, self.n
        while self.selected:
            self.take_transition(self.selected.pop(0), before)
        return bool(enabled)

    def dispatch_completions(self, is_retry):
        """With `is_retry`, dispatch for every complete state, not only newly completed ones."""
        fired, fired_count = [], None
        while self.completed or fired_count != len(fired):
            fired_count = len(fired)
            for region in sort_inner_first(self.machine.regions):
                is_raised = region in self.completed
                self.completed.discard(region)
                state = self.active.get(region)
                if not state or not (is_raised or is_retry):
                    continue
                is_complete = all(self.active[inner].kind == "final" for inner in state.regions)
                if is_complete and (enabled := self.get_enabled(state, None)):
                    if any(transition in fired for transition in enabled):
                        raise InfiniteCycle
                    fired.append(enabled[self.pick(len(enabled))])
                    self.take_transition(fired[-1], self.n)

    def take_transition(self, transition, n):
        effect = [transition.effect.text.split("'")[1].strip()] if transition.effect else []
        if transition.kind == "internal":
            self.log += effect
            return
        scope = self.get_scope(transition)
        self.exit_region(scope)
        self.log += effect
        self.enter_region(scope, transition.target, n)

    def exit_region(self, region):
        state = self.active.pop(region, None)
        if state is None:
            return
        self.selected = [
            transition for transition in self.selected if transition.source is not state
        ]
        for inner in state.regions:
            self.exit_region(inner)
        if state.kind == "state":
            self.log.append(f"-{state.name}")
            self.n = (self.n + 1) % 3

    def activate_state(self, state):
        self.active[state.region] = self.history[state.region] = state
        if state.kind == "state":
            self.log.append(f"+{state.name}")
        completing = state.region.parent if state.kind == "final" else state
        if completing and not state.regions:
            self.completed.add(completing.region)

    def enter_region(self, region, target, n=None):
        if target is None or region not in iter_enclosing_regions(target):
            target = next(candidate for candidate in region.vertices if candidate.kind == "initial")
        vertex = next(
            candidate
            for candidate in (target, *get_ancestors(target))
            if candidate.region is region
        )
        if vertex.is_state:
            self.activate_state(vertex)
            is_branch = target.kind in ("choice", "junction")
            for inner in sorted(
                vertex.regions,
                key=lambda subregion: is_branch and subregion in iter_enclosing_regions(target),
            ):
                self.enter_region(inner, target, n)
        elif vertex.kind.endswith("History"):
            self.restore_history(region, vertex.kind == "deepHistory")
        else:
            n = n if vertex.kind == "junction" and n is not None else self.n
            enabled = [
                candidate
                for candidate in self.get_outgoing(vertex)
                if self.is_enabled(candidate, n)
            ]
            if not enabled:
                raise BlockedChoice
            self.take_transition(enabled[self.pick(len(enabled)) if len(enabled) > 1 else 0], n)

    def restore_history(self, region, is_deep):
        state = self.history.get(region)
        if state is None or state.kind == "final":
            self.enter_region(region, None)
            return
        self.activate_state(state)
        for inner in state.regions:
            if is_deep:
                self.restore_history(inner, is_deep)
            else:
                self.enter_region(inner, None)

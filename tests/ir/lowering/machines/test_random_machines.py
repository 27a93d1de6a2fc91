"""Random hierarchical machines, lowered and run, against the reference interpreter."""

import random
import re
from collections import Counter
from functools import partial
from itertools import combinations, count

import pytest
from ir.lowering.charts import parse_chart
from ir.lowering.compiled_charts import INVALID
from ir.lowering.interpreted_models import DEVICE_MODEL, InterpretedDevice
from ir.lowering.reference_interpreter import (
    InfiniteCycle,
    ReferenceInterpreter,
    enumerate_outcomes,
    get_ancestors,
)

from umlrl.ir.diagnostics import InvalidModel
from umlrl.ir.lowering.machines.topology import are_orthogonal

EVENTS = ("e", "f", "g")
MAX_RUNS = 40


def generate_region(rng, numbers, depth, kinds):
    words = []
    for _ in range(rng.randint(1, 3)):
        words.append(f"s{next(numbers)}")
        if depth and rng.random() < 0.45:
            inner = (
                generate_region(rng, numbers, depth - 1, kinds) for _ in range(rng.randint(1, 2))
            )
            words.append("{" + " | ".join(inner) + "}")
    return " ".join(words + [f"p{next(numbers)}:{kind}" for kind in kinds if rng.random() < 0.25])


def generate_chart_lines(rng):
    kinds = ("final", "shallowHistory", "deepHistory", "choice", "junction")
    vertices = generate_region(rng, count(), 2, kinds)
    targets = [
        vertex for vertex in parse_chart(vertices).iter_vertices() if vertex.kind != "initial"
    ]
    branching = [vertex for vertex in targets if vertex.kind in ("choice", "junction")]
    arrows = []

    def select_nearby(source, candidates):
        siblings = [vertex for vertex in candidates if vertex.region is source.region]
        return rng.choice(siblings if siblings and rng.random() < 0.7 else candidates)

    for source in (vertex for vertex in targets if vertex.kind == "state"):
        for event in rng.sample([*EVENTS, rng.choice([*EVENTS, ""])], rng.randint(1, 3)):
            target, arrow = select_nearby(source, targets), "->"
            if source in get_ancestors(target) and rng.random() < 0.6:
                arrow = "=>"
            elif event and rng.random() < 0.1:
                target, arrow = source, ".."
            guard = rng.choice(["", "", f"[n = {rng.randrange(3)}]", f"[n <> {rng.randrange(3)}]"])
            arrows.append(f"{source} {arrow} {target} {event} {guard} / t{len(arrows)}")
    for position, source in enumerate(branching):
        successors = [vertex for vertex in targets if vertex not in branching[: position + 1]]
        for guard in ("n = 0", rng.choice(["else", "else", "n <> 0", "n = 1", "n <> 1"])):
            arrows.append(
                f"{source} -> {select_nearby(source, successors)} [{guard}] / t{len(arrows)}"
            )
    return [vertices, *(" ".join(arrow.split()) for arrow in arrows)]


def add_exit_counters(machine):
    for vertex in machine.iter_vertices():
        if vertex.exit:
            vertex.exit.text += "; self.n := (self.n + 1).mod(3)"


def get_expected_steps(lines, rng, step_count):
    """Yield random events, each with the oracle's distribution of logs from the creation on."""
    machine = parse_chart(*lines)
    names = sorted({trigger.name for trigger in machine.iter_triggers()})
    runs, event = [(ReferenceInterpreter(machine), [], 1)], "tick"
    for _ in range(step_count):
        following = []
        for reference, log, weight in runs:
            try:
                outcomes = list(enumerate_outcomes(partial(reference.send_event, event)))
            except InfiniteCycle:
                return
            # An action is valid only if all its outcomes are, whereas a tick's outcome is undone.
            if event != "tick" and not all(successor for successor, _ in outcomes):
                following.append((reference, [*log, INVALID], weight))
                continue
            following += [
                (
                    successor or reference,
                    log + (successor.log if successor else []),
                    weight * probability,
                )
                for successor, probability in outcomes
            ]
        runs = following
        if len(runs) > MAX_RUNS:
            return
        expected = Counter()
        for _, log, weight in runs:
            expected[" ".join(log)] += float(weight)
        yield event, dict(expected)
        event = rng.choice([*names, *names, "tick"])


@pytest.mark.parametrize("seed", range(24))
def test_generated_code_agrees_with_the_reference_interpreter(compile_chart, seed):
    rng = random.Random(seed)
    steps = []
    while len(steps) < 5:
        lines = generate_chart_lines(rng)
        steps = list(get_expected_steps(lines, rng, 12))
    # The oracle's first tick stands for the completion events that a reset dispatches.
    events = " ".join(event for event, _ in steps[1:])
    traces = compile_chart(*lines, edit_machine=add_exit_counters).get_traces(events)
    assert traces == pytest.approx(steps[-1][1])


def run_interpreter(interpret_chart, lines, events, pick):
    machine = parse_chart(*lines)
    add_exit_counters(machine)
    device = interpret_chart(machine)
    device.session.interpreter.pick_index = pick
    device.drain_log()
    logs = [device.drain_log() if device.send_event(event) else INVALID for event in events]
    return " ".join(filter(None, logs))


@pytest.mark.parametrize("seed", range(100, 112))
def test_interpreted_statements_agree_with_the_reference_interpreter(interpret_chart, seed):
    rng = random.Random(seed)
    steps = []
    # Creation must log nothing, and no choice may block some outcomes only, as no mask is involved.
    while len(steps) < 5 or steps[0][1] != {"": 1} or len(steps[-1][1]) > 8:
        lines = [
            re.sub(r"^(p\d+ -> \w+) \[n (= 1|<> 1)\]", r"\1", line)
            for line in generate_chart_lines(rng)
        ]
        steps = list(get_expected_steps(lines, rng, 12))
    run = partial(run_interpreter, interpret_chart, lines, [event for event, _ in steps[1:]])
    traces = Counter()
    for trace, probability in enumerate_outcomes(run):
        traces[trace] += float(probability)
    assert dict(traces) == pytest.approx(steps[-1][1])


def generate_unconstrained_machine(rng):
    """Return a machine with all kinds of vertices, which may be ill-formed."""
    kinds = (
        "final",
        "deepHistory",
        "choice",
        "junction",
        "fork",
        "join",
        "entryPoint",
        "exitPoint",
    )
    vertices = generate_region(rng, count(), 2, kinds)
    all_vertices = [
        vertex for vertex in parse_chart(vertices).iter_vertices() if vertex.kind != "initial"
    ]
    states = [target for target in all_vertices if target.kind == "state"]
    arrows = []
    for vertex in all_vertices:
        inside = [
            state for state in states if vertex.region.parent in get_ancestors(state)
        ] or states
        pairs = [pair for pair in combinations(states, 2) if are_orthogonal(pair)]
        pair = rng.choice(pairs) if pairs else states[:1]
        successors = [target for target in all_vertices if target.kind not in ("join", "exitPoint")]
        if vertex.kind == "state":
            suffixes = (
                f"{rng.choice(['->', '=>'])} {rng.choice(successors)} {event}" for event in EVENTS
            )
            arrows += [f"{vertex} {suffix}" for suffix in suffixes]
        elif vertex.kind == "fork":
            arrows += [f"{vertex} -> {state}" for state in pair]
        elif vertex.kind == "join":
            arrows += [*(f"{state} -> {vertex}" for state in pair), f"{vertex} -> {states[0]} j"]
        elif vertex.kind == "exitPoint":
            arrows += [
                f"{rng.choice(inside)} -> {vertex} x",
                f"{vertex} -> {rng.choice(successors)}",
            ]
        elif vertex.kind == "entryPoint":
            arrows += [f"{vertex} -> {rng.choice(inside)}"] * rng.randrange(2)
        elif vertex.kind != "final":
            arrows.append(f"{vertex} -> {rng.choice(rng.choice([inside, successors]))}")
    return parse_chart(vertices, *arrows)


def run_random_events(load_model, seed):
    """Return the step count. Entries and exits must nest, and leave a legal configuration."""
    rng = random.Random(seed)
    machine = generate_unconstrained_machine(rng)
    model, diagnostics = load_model(DEVICE_MODEL, machine)
    if diagnostics.errors:
        return 0
    device, entered = InterpretedDevice(model, diagnostics, "new Device('d')"), set()
    vertices_by_name = {vertex.name: vertex for vertex in machine.iter_vertices()}
    for steps in range(20):
        for word in device.drain_log().split():
            state = vertices_by_name[word[1:]]
            assert (state in entered) == (word[0] == "-")
            assert entered >= set(get_ancestors(state))
            assert not any(state in get_ancestors(other) for other in entered)
            entered ^= {state}
        active = {vertices_by_name[name] for name in device.get_active_states()}
        if not active:
            return steps
        assert entered == {state for state in active if state.entry}
        regions = [*machine.regions, *(region for state in active for region in state.regions)]
        assert {state.region for state in active} == set(regions)
        try:
            device.send_event(rng.choice(list(device.cls.get_all_operations())))
        except InvalidModel:
            continue
    return steps


def test_well_formed_machine_stays_in_a_legal_state_configuration(load_model):
    assert sum(run_random_events(load_model, seed) for seed in range(80)) > 400

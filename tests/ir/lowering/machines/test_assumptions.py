"""Conflicts, cycles, blocked choices and do-activities, in generated code."""

import pytest
from ir.lowering.compiled_charts import INVALID

INCREMENT = "self.n := self.n + 1"
SET_FLAG = "set() begin self.flag := true end"


def get_final_states(compiled, *event_lists):
    return [next(iter(compiled.get_traces(events, "Life"))) for events in event_lists]


@pytest.mark.parametrize(
    ("lines", "element"),
    [
        (["A B C", "A -> B go", "A -> C go [n = 0]"], "A on go()"),
        (["A B C", "A -> B [flag]", "A -> C [n = 0]"], "A"),
        (["A B C", "A -> B when(n > 0)", "A -> C when(n > 1)"], "A on a change"),
        (["A B c:choice", "A -> c go", "c -> A [n <= 1]", "c -> B [n >= 1]"], "c"),
        (["S{a | c d} B", "a -> B go", "c -> d go"], "S.a on go()"),
    ],
)
def test_possible_conflict_is_recorded_as_an_assumption(compile_chart, lines, element):
    assert compile_chart(*lines).assumptions == [("nondeterminism", f"Device::Life: {element}")]


@pytest.mark.parametrize(
    "lines",
    [
        ["A B C", "A -> B go [flag]", "A -> C go [not flag]"],
        ["A B C", "A -> B go [n < 3 or flag]", "A -> C go [else]"],
        ["S{a b} B", "a -> b go", "S -> B go"],
        ["S{a | c d} B", "a -> B go [n = 0]", "c -> d go [n = 1]"],
        ["A B", "A -> B when(n > 5)", "B -> A when(n < 2)"],
        ["A B C", f"A -> B [n < 3] / {INCREMENT}", "B -> A", "A -> C [else]"],
    ],
)
def test_deterministic_machine_needs_no_assumption(compile_chart, lines):
    assert compile_chart(*lines).assumptions == []


def test_conflicting_transitions_are_sampled_uniformly(compile_chart):
    lines = ["A B C D", "A -> B go [n = 0]", "A -> C go [flag]", "A -> D go"]
    compiled = compile_chart(*lines, declarations=SET_FLAG)
    assert compiled.get_traces("go", "Life") == pytest.approx({"B": 1 / 2, "D": 1 / 2})
    assert compiled.get_traces("set go", "Life") == pytest.approx(dict.fromkeys("BCD", 1 / 3))


def test_initial_choice_is_sampled_at_each_reset(compile_chart):
    compiled = compile_chart("c:choice A B", "c -> A", "c -> B")
    assert compiled.get_traces("", "Life") == pytest.approx({"A": 0.5, "B": 0.5})


def test_blocked_initial_choice_gets_a_wait_state(compile_chart):
    compiled = compile_chart("c:choice A", "c -> A [flag]", declarations=SET_FLAG)
    assert get_final_states(compiled, "", "tick", "set tick") == ["atC", "atC", "A"]


@pytest.mark.parametrize(
    "lines",
    [
        ["i:initial S{h:shallowHistory A c:choice} B", "i -> h", f"h -> c / {INCREMENT}"],
        ["i:initial S{A c:choice e:entryPoint} B", "i -> e", f"e -> c / {INCREMENT}"],
        ["S{j:initial c:choice} B", f"j -> c / {INCREMENT}"],
    ],
    ids=["history", "entry point", "region without states"],
)
def test_creation_waits_at_a_choice_whose_guard_it_changes(compile_chart, lines):
    compiled = compile_chart(*lines, "c -> B [n > 1]", declarations=f"up() begin {INCREMENT} end")
    assert compiled.get_traces("tick", "Life.S") == {"atC": 1}
    assert compiled.get_traces("up tick", "Life.region") == {"B": 1}


@pytest.mark.parametrize("trigger", ["go", "after(1)", "when(n = 0)", ""])
def test_step_that_blocks_at_a_choice_is_rolled_back(compile_chart, trigger):
    lines = ["A B c:choice", f"A -> c {trigger} / {INCREMENT}", "c -> B [n > 1]", "B -> A go"]
    compiled = compile_chart(*lines, is_silent=True)
    assert compiled.get_traces("tick go tick") == {INVALID: 1}
    assert compiled.get_traces("tick go tick", "n") == {0: 1}
    assert get_final_states(compiled, "tick go tick") == ["A"]


def test_blocked_choice_disables_the_transition_to_it(compile_chart):
    lines = ["A B C c:choice", "A -> B go", "B -> c / t", "c -> C [flag]"]
    compiled = compile_chart(*lines, is_silent=True, declarations=SET_FLAG)
    assert get_final_states(compiled, "go tick", "go set tick") == ["B", "C"]
    assert compiled.get_traces("go tick tick set tick") == {"t": 1}


def test_choice_that_its_effect_blocks_makes_the_call_invalid(compile_chart):
    compiled = compile_chart("A B c:choice", f"A -> c go / {INCREMENT}", "c -> B [n = 0]")
    assert compiled.get_traces("go") == {INVALID: 1}


def test_blocked_choice_at_reset_is_retried_at_the_tick(compile_chart):
    lines = ["A B c:choice", f"A -> c / {INCREMENT}", "c -> B [n = 1 and flag]"]
    compiled = compile_chart(*lines, declarations=SET_FLAG)
    assert get_final_states(compiled, "", "tick", "set tick") == ["A", "A", "B"]


def test_false_completion_guard_is_not_retried_before_the_tick(compile_chart):
    lines = ["a b | c d e", "a -> b [flag]", "c -> d go / self.flag := true", "d -> e"]
    assert compile_chart(*lines).get_traces("go") == {"-c +d -d +e": 1}


@pytest.mark.parametrize("trigger", ["", "[n = 0]", "when(n = 0)"])
def test_infinite_cycle_advances_one_state_per_tick(compile_chart, trigger):
    compiled = compile_chart("A B", f"A -> B {trigger}".strip(), f"B -> A {trigger}".strip())
    first, *others = get_final_states(compiled, "tick", "tick tick", "tick tick tick")
    assert others == ["AB".replace(first, ""), first]
    assert compiled.assumptions == [("repair", "Device::Life: A cycle")]


@pytest.mark.parametrize(
    ("lines", "log"),
    [
        (["W A", "A -> A / t"], "t"),
        (["W A", "A .. A / t"], "t"),
        (["W A c:choice", "A -> c / t", "c -> A [not flag]", "c -> W [else]"], "t"),
        (["W A{a f:final}", "a -> f", "A -> A / t"], "t"),
        (
            ["W A", "A -> A [flag] / t; self.flag := false", "A -> A [else] / self.flag := true"],
            "t",
        ),
        (["W A", "A -> A [n >= 0] / t; self.n := (self.n + 1).mod(3)"], "t"),
    ],
)
def test_infinite_cycle_resumes_at_later_ticks(compile_chart, lines, log):
    compiled = compile_chart(*lines, "W -> A go", is_silent=True)
    counts = [next(iter(compiled.get_traces("go" + " tick" * n))).count(log) for n in (2, 4, 6)]
    assert counts[0] < counts[1] < counts[2] < 50


def test_polling_loop_of_choices_gets_a_wait_state(compile_chart):
    lines = ["A B c:choice", "A -> c go", "c -> c [not flag]", "c -> B [flag]"]
    compiled = compile_chart(*lines, declarations=SET_FLAG)
    assert get_final_states(compiled, "go tick", "go set tick") == ["atC", "B"]


@pytest.mark.parametrize(
    "lines",
    [
        [f"A -> B [n < 50] / {INCREMENT}", "B -> A", "A -> C [else]"],
        ["A -> B [not flag]", f"B -> A / {INCREMENT}; self.flag := self.n = 50", "A -> C [flag]"],
        ["A -> B [not self.isFull()]", "B -> A / self.add()", "A -> C [else]"],
    ],
)
def test_counting_completion_loop_runs_to_its_end(compile_chart, lines):
    declarations = f"isFull() : Boolean = n >= 50  add() begin {INCREMENT} end"
    compiled = compile_chart(
        "W A B C", "W -> A go", *lines, is_silent=True, declarations=declarations
    )
    assert compiled.get_traces("go", "n") == {50: 1}
    assert get_final_states(compiled, "go") == ["C"]


def test_activity_runs_once_and_repeats_its_outputs(compile_chart):
    activities = {"B": f"heat; {INCREMENT}"}
    compiled = compile_chart("A B", "A -> B go", "B -> A stop", activities=activities)
    assert compiled.get_traces("go tick") == {"-A +B heat": 1}
    assert compiled.get_traces("go tick tick tick stop tick") == {"-A +B heat heat heat -B +A": 1}
    assert compiled.get_traces("go tick tick tick", "n") == {1: 1}
    assert (compiled.assumptions, compiled.metadata.events) == ([], [])


def test_awaited_activity_completes_at_a_random_time(compile_chart):
    compiled = compile_chart("A B C", "A -> B go", "B -> C", activities={"B": "heat"})
    assert compiled.get_traces("go tick tick", "Life") == pytest.approx({"B": 0.64, "C": 0.36})
    assert compiled.assumptions == [("activity", "Device::finishB")]
    assert [variable.name for variable in compiled.metadata.variables] == ["device.Life"]


def test_completed_activity_stops_while_its_guard_waits(compile_chart):
    lines = ["A B C", "A -> B go", "B -> C [flag]", "B -> B again"]
    compiled = compile_chart(
        *lines, is_silent=True, activities={"B": "heat"}, declarations=SET_FLAG
    )
    assert compiled.get_traces("go finishB tick tick finishB") == {f"heat {INVALID}": 1}
    assert get_final_states(compiled, "go finishB set tick", "go finishB again set") == ["C", "B"]


def test_join_waits_for_all_activities(compile_chart):
    lines = ["P{a | b} j:join X", "a -> j", "b -> j", "j -> X / t"]
    compiled = compile_chart(*lines, is_silent=True, activities={"a": "u", "b": "v"})
    assert compiled.get_traces("finishB") == {"": 1}
    assert compiled.get_traces("finishB finishA") == {"t": 1}


def test_composite_state_waits_for_its_regions_and_its_activity(compile_chart):
    lines = ["S{a f:final} X", "a -> f go", "S -> X / t"]
    compiled = compile_chart(*lines, is_silent=True, activities={"S": "u"})
    logs = [compiled.get_traces(events) for events in ("go", "finishS", "go finishS", "finishS go")]
    assert logs == [{"": 1}, {"": 1}, {"t": 1}, {"t": 1}]

"""One small machine for each feature, against traces worked out from the UML specification."""

import pytest
from ir.lowering.charts import parse_chart

TRACES = {
    "exit, effect, entry": (["A B", "A -> B go / t"], "go", "-A t +B"),
    "a self-transition leaves its state": (["A", "A -> A go / t"], "go", "-A t +A"),
    "an internal transition exits no state": (["A{a}", "A .. A go / t"], "go", "t"),
    "default entry goes outside in": (["B A{a{x}}", "B -> A go"], "go", "-B +A +a +x"),
    "exit goes inside out": (["A{a{x}} B", "A -> B go / t"], "go", "-x -a -A t +B"),
    "explicit entry skips the initial state": (["B A{a b}", "B -> b go"], "go", "-B +A +b"),
    "the common ancestor stays": (["S{A{a} B{b c}}", "a -> c go"], "go", "-a -A +B +c"),
    "external to a substate": (["A{a b}", "A -> b go"], "go", "-a -A +A +b"),
    "local to a substate": (["A{a b}", "A => b go / t"], "go", "-a t +b"),
    "external to the enclosing state": (["A{a b}", "a -> A go"], "go", "-a -A +A +a"),
    "local to the enclosing state": (["A{a b}", "a => A go"], "go", "-a +a"),
    "an inner transition has priority": (
        ["A{a b} B", "A -> B go", "a -> b go"],
        "go go",
        "-a +b -b -A +B",
    ),
    "a disabled inner transition has no priority": (
        ["A{a b} B", "A -> B go", "a -> b go [n > 0]"],
        "go",
        "-a -A +B",
    ),
    "regions share an event": (["A{a b | c d}", "c -> d go", "a -> b go"], "go", "-a +b -c +d"),
    "all guards come before any effect": (
        ["A{a b | c d}", "a -> b go / self.n := 1", "c -> d go [n = 0]"],
        "go",
        "-a +b -c +d",
    ),
    "leaving one region leaves all": (["A{a | c} B", "c -> B go"], "go", "-a -c -A +B"),
    "entering one region enters all": (["B A{a | c d}", "B -> d go"], "go", "-B +A +a +d"),
    "crossing regions re-enters": (["A{a | c d}", "a -> d go"], "go", "-a -c -A +A +a +d"),
    "top regions": (["a b | c d", "a -> b go", "c -> d go"], "go", "-a +b -c +d"),
    "shallow history": (
        ["A{a b{x y} H:shallowHistory} B", "a -> y go", "A -> B out", "B -> H back"],
        "go out back",
        "-a +b +y -y -b -A +B -B +A +b +x",
    ),
    "deep history": (
        ["A{a b{x y} H:deepHistory} B", "a -> y go", "A -> B out", "B -> H back"],
        "go out back",
        "-a +b +y -y -b -A +B -B +A +b +y",
    ),
    "empty history takes its default": (
        ["B A{a b H:shallowHistory}", "B -> H go", "H -> b / t"],
        "go",
        "-B +A t +b",
    ),
    "empty history without a default takes the initial state": (
        ["B A{a b H:deepHistory}", "B -> H go"],
        "go",
        "-B +A +a",
    ),
    "a final state clears the history": (
        ["A{a f:final H:shallowHistory} B", "a -> f go", "A -> B out", "B -> H back"],
        "go out back",
        "-a -A +B -B +A +a",
    ),
    "a choice sees the effect": (
        ["A B C c:choice", "A -> c go / self.n := 1", "c -> B [n = 1]", "c -> C [else]"],
        "go",
        "-A +B",
    ),
    "a junction is evaluated before the effect": (
        ["A B C j:junction", "A -> j go / self.n := 1", "j -> B [n = 1]", "j -> C [else]"],
        "go",
        "-A +C",
    ),
    "a disabled junction lets the outer transition fire": (
        ["A{a b j:junction} B", "a -> j go", "j -> b [n = 1]", "A -> B go"],
        "go",
        "-a -A +B",
    ),
    "a choice may loop": (
        [
            "A B c:choice d:choice",
            "A -> c go",
            "c -> d [n < 2] / self.n := self.n + 1",
            "d -> c / t",
            "c -> B [else]",
        ],
        "go",
        "-A t t +B",
    ),
    "fork": (
        ["B f:fork A{a b | c d | e}", "B -> f go / t", "f -> b / u", "f -> d / v"],
        "go",
        "-B t u v +A +b +d +e",
    ),
    "a join waits for all": (
        ["A{a b | c d} j:join B", "a -> b x", "c -> d y", "b -> j / u", "d -> j", "j -> B / v"],
        "x tick y tick",
        "-a +b -c +d -b -d -A u v +B",
    ),
    "a join with a trigger": (
        ["A{a | c} j:join B", "a -> j", "c -> j", "j -> B go"],
        "tick go",
        "-a -c -A +B",
    ),
    "completion follows its step": (["A B C", "A -> B go", "B -> C"], "go", "-A +B -B +C"),
    "a guarded completion is retried at the tick": (
        ["A B C", "A .. A go / self.n := 1", "A -> B [n = 1]", "B -> C"],
        "go go tick",
        "-A +B -B +C",
    ),
    "a state completes with all its regions": (
        ["A{a f:final | c g:final} B", "a -> f x", "c -> g y", "A -> B / t"],
        "x tick y tick",
        "-a -c -A t +B",
    ),
    "a change event fires at the tick": (
        ["A B", "A .. A go / self.n := 1", "A -> B when(n = 1)"],
        "tick go tick",
        "-A +B",
    ),
    "change events fire innermost first": (
        ["A{a b} B", "A -> B when(n = 0)", "a -> b when(n = 0)"],
        "tick",
        "-a +b -b -A +B",
    ),
    "entry point": (["B A{a b p:entryPoint}", "B -> p go / t", "p -> b / u"], "go", "-B t +A u +b"),
    "an entry point forks": (
        ["B A{a b p:entryPoint | c d | e}", "B -> p go", "p -> b", "p -> d"],
        "go",
        "-B +A +b +d +e",
    ),
    "exit point": (
        ["A{a p:exitPoint | c} B", "c -> p go / t", "p -> B / u"],
        "go",
        "-a -c t -A u +B",
    ),
    "an exit point joins": (
        ["A{a p:exitPoint | c d} B", "a -> p", "d -> p", "c -> d go", "p -> B"],
        "tick go tick",
        "-c +d -a -d -A +B",
    ),
    "terminate leaves no other state": (["A{a x:terminate}", "a -> x go / t"], "go", "-a t"),
    "an initial transition may branch": (
        [
            "B A{i:initial c:choice a b}",
            "B -> A go",
            "i -> c / t",
            "c -> a [n > 0]",
            "c -> b [else]",
        ],
        "go",
        "-B +A t +b",
    ),
    "else among transitions of one event": (
        ["A B C", "A -> B go [n = 1]", "A -> C go [else]"],
        "go",
        "-A +C",
    ),
}


@pytest.mark.parametrize(("lines", "events", "trace"), TRACES.values(), ids=TRACES)
def test_interpreter_matches_the_expected_trace(interpret_chart, lines, events, trace):
    device = interpret_chart(parse_chart(*lines))
    device.drain_log()
    assert all(device.send_event(event) for event in events.split())
    assert device.drain_log() == trace


def test_creation_enters_every_region(interpret_chart):
    assert interpret_chart(parse_chart("A{a | b{x}} | C")).drain_log() == "+A +a +b +x +C"


@pytest.mark.parametrize(
    "lines",
    [
        ["A B", "B -> A go"],
        ["A B", "A -> B go [n > 0]"],
        ["A B", "A -> B go [1 / n > 0]"],
        ["A B j:junction", "A -> j go", "j -> B [n > 0]"],
        ["A{a b | c} j:join B", "b -> j", "c -> j", "j -> B go"],
    ],
)
def test_event_without_an_enabled_transition_is_disabled(interpret_chart, lines):
    assert not interpret_chart(parse_chart(*lines)).is_enabled("go")


def test_terminated_machine_has_no_active_state(interpret_chart):
    device = interpret_chart(parse_chart("A{a} x:terminate", "a -> x go", "A -> A again"))
    assert device.send_event("go")
    assert device.get_active_states() == set()
    assert not device.is_enabled("again")


@pytest.mark.parametrize(
    ("lines", "event", "message"),
    [
        (
            ["A c:choice", "A -> c go", "c -> c [n >= 0] / self.n := self.n + 1"],
            "go",
            "never gets past `c`",
        ),
        (["A B", "A -> B go", "B -> B [n >= 0] / self.n := self.n + 1"], "go", "never end"),
        (["A B", "A -> B go / self.back()", "B -> A back"], "go", "run to completion"),
    ],
)
def test_infinite_or_reentrant_step_is_a_runtime_error(interpret_chart, lines, event, message):
    device = interpret_chart(parse_chart(*lines, is_silent=True))
    assert device.match_fault(event, message)


@pytest.mark.parametrize(("effect", "valid"), [("self.n := 1", True), ("self.n := 2", False)])
def test_state_invariants_are_checked_at_the_end_of_the_step(interpret_chart, effect, valid):
    lines = ["B A{i:initial a}", "B -> A go", f"i -> a / {effect}"]
    assert interpret_chart(parse_chart(*lines, invariants={"A": "n = 1"})).send_event("go") == valid
    assert interpret_chart(parse_chart(*lines, invariants={"a": "n = 1"})).send_event("go") == valid


def test_timer_is_reset_when_its_state_is_exited(interpret_chart):
    device = interpret_chart(
        parse_chart("heating{a b} B", "heating -> B after(2.5)", "a -> b x", "b -> heating y")
    )
    assert (
        device.cls.get_all_operations()["afterHeating"].marks["Event"].values["after"].text == "2.5"
    )
    device.set_attribute("afterHeating.elapsed", 2)
    assert device.send_event("x")
    assert device.get_attribute("afterHeating.elapsed") == 2
    assert device.send_event("y")
    assert device.get_attribute("afterHeating.elapsed") == 0

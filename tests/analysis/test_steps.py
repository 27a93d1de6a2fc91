"""Events, termination, start states, and the defaults of a task."""

import math
from collections import Counter

import pytest

import umlrl


def make_counter(operations, task='until="horizon"', limit="", extra=""):
    return f"""@Task({task}) model M
        class A attributes {limit} n : Integer init: 0; on : Boolean init: true
        operations {operations} end {extra}"""


def test_events_fire_after_action_in_declaration_order(inline_model):
    plant = inline_model(
        make_counter("""@Event() double() post: n = 2 * n@pre
            add() post: n = n@pre + 1
            @Event() @Reward(value="n") square() post: n = n@pre * n@pre""")
    ).reset_to(a_n=2)
    assert plant.step("a.add()") == 6
    assert plant["a.n"] == 36
    assert plant.info["events"] == ("a.double()", "a.square()")


def test_event_rate_is_per_second(inline_model):
    plant = inline_model(
        make_counter('@Event(rate="2") up() post: n = 1', 'tick="0.25"')
    ).reset_to()
    assert plant.enumerate_outcomes("noAction", "a.n") == {0: math.exp(-0.5), 1: 1 - math.exp(-0.5)}


@pytest.mark.parametrize(
    ("tick", "after", "ticks"), [(1, 3, 3), (0.1, 0.3, 3), (2, 3, 2), (1, 0, 1)]
)
def test_timer_fires_after_consecutive_enabled_ticks(inline_model, tick, after, ticks):
    operations = f"""@Event(after="{after}") done() pre: on post: n = n@pre + 1
        toggle() post: on = not on@pre"""
    plant = inline_model(make_counter(operations, f'tick="{tick}"')).reset_to()
    counts = [(plant.step(), plant["a.n"])[1] for _ in range(2 * ticks)]
    assert counts == [(i + 1) // ticks for i in range(2 * ticks)]
    if ticks > 1:
        plant.step()
        assert plant["a.done.elapsed"] == 1
        plant.step("a.toggle()")
        assert plant["a.done.elapsed"] == 0


def test_event_arguments_are_uniform_over_enabled_values(inline_model):
    event = (
        '@Event(probability="0.6") @Choose(k="Set{1..4}") set(k : Integer) pre: k <> 2 post: n = k'
    )
    plant = inline_model(make_counter(event)).reset_to()
    assert plant.enumerate_outcomes("noAction", "a.n") == {0: 0.4, 1: 0.2, 3: 0.2, 4: 0.2}


def test_failed_event_outcome_is_undone_independently(inline_model):
    event = (
        '@Event() @Reward(value="1") @Draw(k="uniform(1, 4)") up(k : Integer) post: n = n@pre + k'
    )
    plant = inline_model(
        make_counter(event, limit='@Range(min="0", max="2", edge="block")')
    ).reset_to()
    assert plant.enumerate_outcomes("noAction", "a.n", "reward") == {
        (0, 0): 0.5,
        (1, 1): 0.25,
        (2, 1): 0.25,
    }


def test_event_may_violate_invariant_with_unsafe_reward(inline_model):
    plant = inline_model(
        make_counter("@Event() up() post: n = 1", extra="constraints context A inv Zero: n = 0")
    )
    assert plant.reset_to().step() == -10
    assert (plant.terminated, plant.info["failing"]) == (False, ("a.Zero",))


@pytest.mark.parametrize("mark", ["", "@Event()"])
@pytest.mark.parametrize(("edge", "n", "reward"), [("clip", 3, 0), ("fail", 3, -200)])
def test_out_of_range_mode_clips_or_fails(inline_model, mark, edge, n, reward):
    limit = f'@Range(min="0", max="3", edge="{edge}")'
    plant = inline_model(make_counter(f"{mark} up() post: n = n@pre + 2", limit=limit)).reset_to(
        a_n=2
    )
    assert plant.step(plant.actions[-1]) == reward
    assert (plant["a.n"], plant.terminated) == (n, edge == "fail")


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        ("@Event() up() post: n = 9", "a.n would leave its range, 0..3, which has no edge"),
        ('@Event(probability="n + 2") up() post: n = 1', "the probability of A::up is 2"),
        ('@Event(rate="n - 1") up() post: n = 1', "the rate of A::up is -1"),
        ('@Event() @Reward(value="1 / n") up() post: n = 1', "the reward of A::up is undefined"),
        ("@Reward() r() : Real = 0 / n up() post: n = 1", "the reward A::r is undefined"),
        ("@Start() begin_() pre few: n > 0 post: n = 1", "the start operation A::begin_ fails"),
    ],
)
def test_runtime_error_names_element_and_state(inline_model, operation, message):
    with pytest.raises(umlrl.ModelError) as error:
        plant = inline_model(make_counter(operation, limit='@Range(min="0", max="3")'))
        plant.env.reset(seed=0)
        plant.step()
    assert message in str(error.value)
    assert "a.n = 0" in str(error.value)
    assert str(error.value).startswith("model.use:3: ")


TERMINATING = make_counter(
    """set(k : Integer) pre: n <> 3 and 0 <= k and k <= 4 post: n = k
    @Reward() bonus() : Real = 0.5
    @Failure() crashed() : Boolean = n = 4""",
    'until="safe", idle="false", horizon="2", failure="-100", success="7", step="-2"',
    extra="constraints context A @Goal() inv: n = 2 or n = 4",
)


@pytest.mark.parametrize(
    ("k", "reward", "terminated"),
    [(4, -99.5, True), (2, 7.5, True), (3, -99.5, True), (1, -1.5, False)],
)
def test_first_matching_termination_condition_applies(inline_model, k, reward, terminated):
    plant = inline_model(TERMINATING).reset_to()
    assert "noAction" not in plant.actions
    assert (plant.step(f"a.set({k})"), plant.terminated) == (reward, terminated)


def test_horizon_truncates_without_extra_reward(inline_model):
    plant = inline_model(TERMINATING).reset_to()
    assert [(plant.step("a.set(1)"), plant.truncated) for _ in "12"] == [
        (-1.5, False),
        (-1.5, True),
    ]


SET = "set() post: n = 1"
EVENT = '@Event(probability="0.5") drift() post: on = false'


@pytest.mark.parametrize(
    ("operations", "invariants", "until", "start", "step"),
    [
        (SET, "", "horizon", "instance", 0),
        (f'@Reward(value="1") {SET}', "inv: n = 0", "horizon", "instance", 0),
        (f'@Reward(value="1") {SET}', "@Goal() inv: n = 1", "safe", "instance", -1),
        (f"{SET} @Start() prepare() post: n = 2", "inv: n = 0", "safe", "instance", -1),
        (f"{SET} {EVENT}", "inv: on", "safe", "triggered", -1),
        ("set() post: on", "inv: on", "safe", "random", -1),
    ],
)
def test_task_defaults_depend_on_model(inline_model, operations, invariants, until, start, step):
    extra = f"constraints context A {invariants}" if invariants else ""
    task = inline_model(make_counter(operations, "", extra=extra)).metadata.task
    assert (task.until, task.start, task.step) == (until, start, step)
    assert (task.horizon, task.discount, task.tick, task.idle) == (100, 0.99, 1, True)
    assert (task.invalid, task.success, task.failure, task.unsafe) == (-10, 10, -10, -10)


@pytest.mark.parametrize(
    ("start", "extra", "values"),
    [
        ("instance", "", [0]),
        ("instance", '@Start() @Draw(k="uniform(3, 4)") s(k : Integer) post: n = k', [3, 4]),
        ("triggered", "", [2, 4]),
        ("random", "", [1, 2, 3, 4, 5]),
    ],
)
def test_start_states_are_uniform(inline_model, start, extra, values):
    env = inline_model(
        make_counter(
            f"@Event() up() post: n = n@pre + 2 {extra}",
            f'start="{start}"',
            '@Range(min="0", max="5", edge="block")',
            "constraints context A inv: n = 0",
        )
    ).env
    env.reset(seed=0)
    counts = Counter((env.reset(), env.state["a.n"])[1] for _ in range(2000))
    shares = {n: count / 2000 for n, count in counts.items()}
    assert shares == pytest.approx(dict.fromkeys(values, 1 / len(values)), abs=0.04)


@pytest.mark.parametrize("start", ["triggered", "random"])
def test_missing_start_state_is_an_error(inline_model, start):
    text = make_counter(
        "set() post: on", f'start="{start}"', extra="constraints context A inv: true"
    )
    with pytest.raises(umlrl.ModelError, match="no state to start from"):
        inline_model(text).env.reset()

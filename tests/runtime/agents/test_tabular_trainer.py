import math
import re
from collections import Counter

import numpy as np
import pytest
from runtime.agents.plants import compute_closeness, get_plant, load_edited_plant

from umlrl import ModelError
from umlrl.runtime.agents import Settings, tabular_trainer, train
from umlrl.runtime.agents.outcome_table import sample_outcome, tabulate_plant
from umlrl.runtime.agents.tabular_trainer import TableFullError, TabularTrainer
from umlrl.runtime.policies.policy import UnknownStateError


def is_same_table(first, second):
    pairs = [(policy.table.rows, policy.q_values.values) for policy in (first, second)]
    return all(map(np.array_equal, *pairs, strict=True))


@pytest.mark.parametrize("name", ["festo", "tank"])
def test_policy_is_independent_of_run_chunking(name):
    curve = list(
        TabularTrainer(get_plant(name), Settings(seed=3)).generate_policies([10, 777, 20_000])
    )
    assert [policy.training.steps for policy in curve] == [10, 777, 20_000]
    assert is_same_table(curve[1], train(get_plant(name), 3, 777))
    assert is_same_table(curve[2], train(get_plant(name), 3, 20_000))
    assert not is_same_table(curve[2], train(get_plant(name), 4, 20_000))


def test_episodes_are_counted_and_truncated_at_horizon():
    run = train(get_plant("stock"), episodes=7).training
    assert (run.stopped, run.episodes, run.steps) == ("episodes", 7, 700)
    run = train(get_plant("gambler"), episodes=500).training
    assert run.total_reward == run.successes > 0
    assert run.successes + run.failures == 500


def test_q_update_matches_textbook_formula():
    policy = train(get_plant("jugs"), episodes=1, steps=1, alpha=0.25, gamma=0.5, initial=8)
    assert policy.value(policy.plant.instance_state) == pytest.approx(8 + 0.25 * (-1 + 0.5 * 8 - 8))


def test_tabulated_steps_have_model_probabilities():
    """Ordering nothing with 4 in stock sells min(demand, 4), for a demand from 0 to 6."""
    (graph, outcomes), state = tabulate_plant(get_plant("stock")), get_plant("stock").create_state()
    level = graph.table.layout.fields[state.metadata.variables[0].slot].read(graph.table.rows)
    choice, rewards = graph.first_choice[int(np.flatnonzero(level == 4)[0])], Counter()
    for _ in range(7000):
        sample_outcome(state, outcomes, outcomes.row[choice])
        rewards[state.reward] += 1
    expected = Counter(6000 * min(demand, 4) - 300 * max(4 - demand, 0) for demand in range(7))
    assert rewards == pytest.approx({key: 1000 * n for key, n in expected.items()}, rel=0.1)


def test_unmasked_invalid_actions_are_penalized_and_counted():
    """From a capital of 7, acting at random, the stakes 8 to 10 are invalid: 3 actions of 11."""
    runs = [train(get_plant("gambler"), seed, 1, mask=False).training for seed in range(150)]
    assert sum(run.invalid_steps for run in runs) == pytest.approx(150 * 3 / 11, abs=15)
    assert all(run.total_reward == -10 * run.invalid_steps for run in runs)
    policy = train(get_plant("festo"), steps=3_000_000, mask=False)
    assert policy.training.invalid_steps > 100_000
    assert compute_closeness(policy) > 0.99


def test_epsilon_decays_unless_disabled():
    runs = [
        train(get_plant("lock"), episodes=2000, decay=decay).training for decay in (True, False)
    ]
    assert runs[0].successes > 100
    assert runs[1].successes == 0


def test_fixed_start_state_is_learned():
    start = {"dm1.Status": "broken", "line.mode": "Light1", "line.np": 3}
    policy = train(get_plant("festo"), start=start)
    start = policy.plant.instance_state | start
    assert policy.action(start) == "dm2.start()"
    assert policy.value(start) == pytest.approx(7.945002, abs=0.1)
    assert len(policy) < 4360


def test_fixed_start_state_may_be_unreachable():
    start = {"table.small": 3, "table.large": 5}
    assert train(get_plant("jugs"), start=start).action(start) == "table.pourUp()"
    with pytest.raises(ModelError, match=r"no variable `table\.smal`"):
        train(get_plant("jugs"), start={"table.smal": 3})


def test_warm_start_converges_faster():
    old = train(get_plant("festo"), steps=3_000_000)
    changed = get_plant("festo").with_parameters({"line.failureChance": 0.1})
    assert compute_closeness(train(changed, steps=100_000, warm=old)) > 0.99
    assert compute_closeness(train(changed, steps=100_000)) < 0.9


def test_warm_start_matches_by_name(tmp_path):
    old = train(get_plant("stock"))
    old.save(tmp_path / "old.policy")
    new = load_edited_plant(
        tmp_path,
        "stock",
        {
            "Sequence{1..10}": "Sequence{12, 11, 10, 9, 8, 7, 6, 5, 4, 3}",
            "attributes": "attributes lit : Boolean",
            "post: sold =": "post: lit = (demand > 2) and sold =",
        },
    )
    for warm in (old, tmp_path / "old.policy"):
        policy = TabularTrainer(new, Settings(), warm=warm).policy()
        for level, lit in ((0, True), (12, True), (12, False)):
            state = {"shop.level": level, "shop.sold": 4 if lit else 1}
            assert policy.action(state | {"shop.lit": lit}) == old.action(state)
            assert policy.value(state | {"shop.lit": lit}) == old.value(state)
    assert compute_closeness(train(new, warm=old)) > 0.995
    assert (
        compute_closeness(TabularTrainer(get_plant("stock"), Settings(), warm=policy).policy())
        > 0.995
    )


def test_warm_start_corrects_outdated_values():
    changed = get_plant("jugs").with_parameters({"table.target": 1})
    assert compute_closeness(train(changed, warm=train(get_plant("jugs")))) == 1


def test_interrupt_returns_policy_so_far():
    def interrupt_training(steps, episodes):
        if steps > 1000:
            raise KeyboardInterrupt

    policy = TabularTrainer(get_plant("festo"), Settings()).train(interrupt_training)
    assert policy.training.stopped == "interrupted"
    assert is_same_table(policy, train(get_plant("festo"), steps=policy.training.steps))


def test_full_table_raises_with_policy_and_hint(monkeypatch):
    monkeypatch.setattr(
        tabular_trainer, "exceeds_memory_limit", lambda byte_count: byte_count > 20_000
    )
    with pytest.raises(TableFullError, match=r"is full: \d+ states .* deep agent") as caught:
        train(get_plant("cartpole"))
    assert len(caught.value.policy) > 0


def test_unvisited_state_raises_with_hint():
    policy = train(get_plant("lock"), steps=3)
    with pytest.raises(
        UnknownStateError, match=r"never acted in the state lock.depth = 15\. Train"
    ):
        policy.action({"lock.depth": 15})
    with pytest.raises(UnknownStateError, match="It is safe"):
        policy.action({"lock.depth": 20})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alpha": 2}, "Invalid alpha=2"),
        ({"gamma": math.nan}, "Invalid gamma=nan"),
        ({"steps": 1.5}, "expected an integer of at least 1"),
        ({"mask": "no"}, "expected true or false"),
        ({"agent": "dina"}, "Did you mean `dyna`?"),
        ({"epsilom": 0.1}, "Did you mean `epsilon`?"),
    ],
)
def test_invalid_setting_is_named(settings, message):
    with pytest.raises(ModelError, match=re.escape(message)):
        Settings.from_keywords(**settings)

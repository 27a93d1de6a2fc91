"""With default settings, training on varied models stops by itself near the exact optimum."""

import pytest
from runtime.agents.plants import compute_closeness, get_plant

import umlrl
from umlrl.runtime.agents import Settings, outcome_table, train
from umlrl.runtime.agents.tabular_trainer import TabularTrainer
from umlrl.runtime.policies.evaluation import evaluate
from umlrl.runtime.solver import solve


@pytest.mark.parametrize("seed", range(10))
def test_defaults_learn_festo_without_invalid_actions(seed):
    policy = train(get_plant("festo"), seed)
    assert (policy.training.stopped, policy.training.invalid_steps) == ("settled", 0)
    assert compute_closeness(policy) >= 0.995
    assert len(policy) == 4360
    result = evaluate(policy, 1000)
    assert (result.invalid_steps, result.unknown_steps) == (0, 0)


@pytest.mark.parametrize(
    "name", ["lake", "slippery lake", "autoclave", "lock", "stock", "river", "gambler", "jugs"]
)
def test_defaults_converge_on_varied_models(name):
    policy = train(get_plant(name))
    assert policy.training.stopped == "settled"
    assert compute_closeness(policy) >= 0.995


def test_learning_rate_decays_when_only_noise_remains():
    trainer = TabularTrainer(get_plant("tanker"), Settings())
    policy = trainer.train()
    assert (policy.training.stopped, compute_closeness(policy) >= 0.995) == ("plateau", True)
    assert trainer.learner.alpha_decay_steps < trainer.learner.effective_horizon / 10


@pytest.mark.parametrize("agent", ["q-learning", "dyna"])
def test_unbounded_draw_that_breaks_invariant_is_not_undone(agent):
    policy = train(get_plant("pourer"), steps=2000, agent=agent)
    poured = policy.q_values.actions == get_plant("pourer").metadata.actions.index("glass.pour()")
    assert policy.q_values.values[poured].tolist() == pytest.approx([1, 1])


def test_learned_values_match_exact_values():
    policy, solution = train(get_plant("stock")), solve(get_plant("stock"))
    assert policy.value(policy.plant.instance_state) == pytest.approx(
        solution.value(solution.plant.instance_state), rel=0.01
    )


@pytest.mark.parametrize("agent", ["q-learning", "dyna"])
@pytest.mark.parametrize("name", ["lock", "stock", "jugs"])
def test_untabulated_model_is_learned_on_kernel(monkeypatch, name, agent):
    monkeypatch.setattr(outcome_table, "MAX_OUTCOMES", 0)
    outcome_table.tabulate_plant.cache_clear()
    policy = train(get_plant(name), agent=agent, use_solver=False)
    assert not outcome_table.tabulate_plant(get_plant(name))[1].row_count
    outcome_table.tabulate_plant.cache_clear()
    assert compute_closeness(policy) >= 0.995


def test_advice_is_sampled_when_only_deduplicated_rows_fit(models, monkeypatch):
    monkeypatch.setattr(outcome_table, "MAX_OUTCOMES", 100_000)
    model, advice = models / "festo" / "festo.use", models / "festo" / "festo.advice"
    # A new parameter value ensures that no cached outcome table is used.
    options = {"steps": 100_000, "parameters": {"line.failureChance": 0.021}}
    advised = umlrl.train(model, advice=advice, **options)
    assert outcome_table.tabulate_plant(advised.plant)[1].row_count == 4681
    assert compute_closeness(advised) > compute_closeness(umlrl.train(model, **options)) + 0.1


@pytest.mark.parametrize("agent", ["q-learning", "dyna"])
def test_real_variable_is_binned(agent):
    policy = train(get_plant("tank"), agent=agent)
    assert policy.action({"tank.level": 0.31}) == "tank.pump()"
    assert policy.action({"tank.level": 0.62}) == "noAction"
    assert policy.value({"tank.level": 0.301}) == policy.value({"tank.level": 0.349})


def test_q_learning_balances_cartpole():
    assert evaluate(train(get_plant("cartpole"), steps=10_000_000), 100).steps.mean > 475


def test_dyna_needs_fewer_real_steps():
    assert compute_closeness(train(get_plant("festo"), steps=100_000, agent="dyna")) >= 0.99
    assert compute_closeness(train(get_plant("festo"), steps=500_000)) < 0.99

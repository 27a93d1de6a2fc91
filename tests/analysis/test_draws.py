"""Arguments that `@Draw` samples from a distribution."""

import math
import statistics

import numpy as np
import pytest

import umlrl


def make_model(type_, distribution, limit=""):
    return f"""@Task(until="horizon", horizon="1000000") model M
        class A
        attributes {limit} x : {type_}
        operations @Draw(v="{distribution}") roll(v : {type_}) post: x = v
        end"""


def compute_poisson_pmf(mean, k):
    return math.exp(-mean) * mean**k / math.factorial(k)


@pytest.mark.parametrize(
    ("type_", "distribution", "outcomes"),
    [
        ("Boolean", "bernoulli(0.3)", {True: 0.3, False: 0.7}),
        ("Integer", "uniform(-1, 2)", dict.fromkeys((-1, 0, 1, 2), 0.25)),
        ("Integer", "choice(Sequence{4, 4, 7})", {4: 2 / 3, 7: 1 / 3}),
        ("Real", "choice(Sequence{0.5, 2, 3}, Sequence{1, 0, 3})", {0.5: 0.25, 3.0: 0.75}),
        ("Integer", "poisson(0.5)", {k: compute_poisson_pmf(0.5, k) for k in range(23)}),
    ],
)
def test_enumerated_and_sampled_outcomes_match_distribution(
    inline_model, type_, distribution, outcomes
):
    plant = inline_model(make_model(type_, distribution)).reset_to()
    assert plant.actions == ["noAction", "a.roll()"]
    assert plant.enumerate_outcomes("a.roll()", "a.x") == outcomes
    samples = [(plant.step(1), plant["a.x"])[1] for _ in range(3000)]
    for value, probability in outcomes.items():
        assert samples.count(value) / 3000 == pytest.approx(probability, abs=0.03)


@pytest.mark.parametrize(
    ("distribution", "cdf"),
    [
        ("uniform(1, 3)", lambda x: (x - 1) / 2),
        ("normal(5, 2)", statistics.NormalDist(5, 2).cdf),
        ("exponential(4)", lambda x: 1 - math.exp(-x / 4)),
    ],
)
def test_continuous_draws_pass_the_kolmogorov_smirnov_test(inline_model, distribution, cdf):
    plant = inline_model(make_model("Real", distribution)).reset_to()
    samples = sorted((plant.step(1), plant["a.x"])[1] for _ in range(3000))
    distance = np.abs(np.array([*map(cdf, samples)]) - np.arange(3000) / 3000).max()
    assert distance < 1.63 / math.sqrt(3000)


def test_action_is_valid_only_if_all_bounded_outcomes_are(inline_model):
    limit = '@Range(min="0", max="3")'
    assert inline_model(
        make_model("Integer", "uniform(0, 3)", limit)
    ).reset_to().list_valid_actions()[1:] == ["a.roll()"]
    assert inline_model(
        make_model("Integer", "uniform(0, 4)", limit)
    ).reset_to().list_valid_actions() == ["noAction"]


def test_failed_unbounded_draw_is_undone_with_invalid_reward(inline_model):
    plant = inline_model(make_model("Integer", "poisson(2)", '@Range(min="0", max="1")')).reset_to()
    assert "a.roll()" in plant.list_valid_actions()
    assert plant.enumerate_outcomes("a.roll()", "a.x", "reward") == {
        (0, 0): compute_poisson_pmf(2, 0),
        (1, 0): compute_poisson_pmf(2, 1),
        (0, -10): 1 - compute_poisson_pmf(2, 0) - compute_poisson_pmf(2, 1),
    }


def test_draw_can_read_earlier_arguments(inline_model):
    plant = inline_model("""model M
        class A attributes x : Integer
        operations
          @Choose(top="Set{2}") @Draw(a="uniform(1, top)", b="uniform(1, a)")
          roll(top : Integer, a : Integer, b : Integer) post: x = 10 * a + b
        end""").reset_to()
    assert plant.enumerate_outcomes("a.roll(2)", "a.x") == {11: 0.5, 21: 0.25, 22: 0.25}


@pytest.mark.parametrize(
    ("type_", "distribution", "message"),
    [
        ("Boolean", "bernoulli(1.5)", "the probability in the draw of `v` is 1.5"),
        ("Integer", "uniform(2, 1)", "exceeds the upper bound"),
        ("Integer", "choice(Sequence{1..0})", "nothing to choose from"),
        ("Integer", "choice(Sequence{1, 2}, Sequence{1})", "one weight for each option"),
        ("Integer", "choice(Sequence{1, 2}, Sequence{1, -1})", "none negative"),
        ("Real", "normal(0, -1)", "the standard deviation in the draw of `v` is -1"),
        ("Real", "exponential(1 / 0)", "the mean in the draw of `v` is undefined"),
    ],
)
def test_invalid_distribution_parameter_is_error_with_location(
    inline_model, type_, distribution, message
):
    with pytest.raises(umlrl.ModelError, match=rf"model\.use:4: .*{message}"):
        inline_model(make_model(type_, distribution)).reset_to().step(1)

"""Binomial, geometric, triangular, lognormal, Weibull and gamma draws agree with SciPy."""

import math

import numpy as np
import pytest
from scipy import stats

import umlrl
from umlrl.runtime.core.support import sampling

SAMPLE_COUNT = 4000
DISCRETE = [
    ("binomial", (10, 0.3), stats.binom(10, 0.3)),
    ("binomial", (60, 0.9), stats.binom(60, 0.9)),
    ("binomial", (200, 0.5), stats.binom(200, 0.5)),
    ("binomial", (10**9, 1e-8), stats.binom(10**9, 1e-8)),
    ("binomial", (10**9, 0.7), stats.binom(10**9, 0.7)),
    ("geometric", (0.25,), stats.geom(0.25)),
    ("geometric", (1e-9,), stats.geom(1e-9)),
]
CONTINUOUS = [
    ("triangular", (1, 2, 5), stats.triang(0.25, 1, 4)),
    ("triangular", (-1, -1, 1), stats.triang(0, -1, 2)),
    ("triangular", (0, 3, 3), stats.triang(1, 0, 3)),
    ("lognormal", (1, 0.5), stats.lognorm(0.5, scale=math.e)),
    ("weibull", (2, 3), stats.weibull_min(2, scale=3)),
    ("weibull", (0.5, 1), stats.weibull_min(0.5)),
    ("gamma", (0.2, 2), stats.gamma(0.2, scale=2)),
    ("gamma", (1, 1), stats.gamma(1)),
    ("gamma", (3, 0.5), stats.gamma(3, scale=0.5)),
    ("gamma", (1e9, 1), stats.gamma(1e9)),
]


def format_model(type_, distribution, mark=""):
    return f"""@Task(until="horizon", horizon="1000000") model M
        class A
        attributes {mark} x : {type_} init: 0
        operations @Draw(v="{distribution}") roll(v : {type_}) post: x = v
        end"""


def test_samples_match_scipy_in_cpython_and_in_the_kernel(model_file):
    cases = DISCRETE + CONTINUOUS
    names = [f"x{index}" for index in range(len(cases))]
    operations = (
        f'@Event() @Draw(v="{name}({", ".join(map(str, parameters))})") '
        f"draw{index}(v : Real) post: x{index} = v"
        for index, (name, parameters, _) in enumerate(cases)
    )
    path = model_file(f"""@Task(until="horizon", horizon="{SAMPLE_COUNT}") model M class A
        attributes {" ".join(f"{name} : Real init: 0" for name in names)}
        operations {" ".join(operations)} end""")

    def sample_states(compiled, step_count):
        env = umlrl.make(path, compiled=compiled)
        env.reset(seed=0)
        return [(env.step(0), env.state)[1] for _ in range(step_count)]

    states = sample_states(True, SAMPLE_COUNT)
    assert sample_states(False, 400) == states[:400]
    rng = np.random.default_rng(0)
    for index, (name, parameters, reference) in enumerate(cases):
        samples = np.array([state[f"a.x{index}"] for state in states])
        quantiles = reference.cdf(samples)
        if index < len(DISCRETE):
            # Spreading each count over its step of the CDF makes the quantiles uniform.
            quantiles -= rng.random(SAMPLE_COUNT) * reference.pmf(samples)
        assert stats.kstest(quantiles, "uniform").pvalue > 0.001, (name, parameters)


@pytest.mark.parametrize(
    ("distribution", "reference", "values"),
    [
        ("binomial(12, 0.3)", stats.binom(12, 0.3), range(13)),
        ("binomial(0, 0.3)", stats.binom(0, 0.3), [0]),
        ("binomial(5, 0)", stats.binom(5, 0), [0]),
        ("binomial(5, 1)", stats.binom(5, 1), [5]),
        ("geometric(0.5)", stats.geom(0.5), range(1, 48)),
        ("geometric(1)", stats.geom(1), [1]),
    ],
)
def test_enumerated_outcomes_match_scipy(inline_model, distribution, reference, values):
    plant = inline_model(format_model("Integer", distribution)).reset_to()
    expected = {value: reference.pmf(value) for value in values}
    assert plant.enumerate_outcomes("a.roll()", "a.x") == expected


def test_binomial_action_is_invalid_if_its_least_likely_outcome_is(inline_model):
    mark = '@Range(min="0", max="299")'
    plants = (
        inline_model(format_model("Integer", f"binomial({n}, 0.01)", mark)) for n in (299, 300)
    )
    assert [plant.reset_to().list_valid_actions()[1:] for plant in plants] == [["a.roll()"], []]


def test_solved_value_matches_closed_form(model_file):
    path = model_file("""@Task(until="horizon", horizon="1000", discount="0.9") model M class A
        attributes @Range(min="0", max="10") parts : Integer init: 10
        operations
          @Event() @Draw(n="binomial(parts, 0.2)") fail(n : Integer) post: parts = parts@pre - n
          @Event() @Draw(n="geometric(0.25)") @Reward(value="-n") retry(n : Integer) begin end
          @Reward() working() : Integer = parts
        end""")
    expected = 10 * 0.8 / (1 - 0.9 * 0.8) - 4 / (1 - 0.9)
    assert umlrl.solve(path).mean_value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("distribution", "message"),
    [
        ("binomial(-1, 0.5)", "the number of trials in the draw of `v` is -1, and must be from 0"),
        ("binomial(1 div x.floor(), 0.5)", "the number of trials in the draw of `v` is undefined"),
        ("binomial(3, x + 2)", "the probability in the draw of `v` is 2"),
        ("binomial(2.5, 0.5)", r"binomial\(n, p\), with an Integer n"),
        ("geometric(x)", "the probability in the draw of `v` is 0, and must be from 1e-09 to 1"),
        ("triangular(1, 5, 2)", "needs lo <= mode <= hi"),
        ("triangular(1, x, 2)", "needs lo <= mode <= hi"),
        ("triangular(0, 1 / x, 2)", "the mode in the draw of `v` is undefined"),
        ("triangular(1, 2)", r"Its form is triangular\(lo, mode, hi\)"),
        ("lognormal(0, -1)", "the sigma in the draw of `v` is -1"),
        ("lognormal(800, 1)", "past 1e308"),
        ("weibull(x, 1)", "the shape in the draw of `v` is 0, and must be greater than 0"),
        ("gamma(1 / x, 1)", "the shape in the draw of `v` is undefined"),
        ("gamma(2, -1)", "the scale in the draw of `v` is -1"),
        ("Weibull(1, 1)", "Did you mean `weibull`"),
    ],
)
def test_invalid_parameter_is_error_with_location(inline_model, distribution, message):
    with pytest.raises(umlrl.ModelError, match=rf"(?s)model\.use:4\b.*{message}"):
        inline_model(format_model("Real", distribution)).reset_to().step(1)


def test_unknown_distribution_hint_lists_those_of_the_type(inline_model):
    with pytest.raises(umlrl.ModelError) as error:
        inline_model(format_model("Integer", "3"))
    assert "`3` is not a distribution" in str(error.value)
    forms = "uniform(lo, hi), choice(xs) or choice(xs, weights), binomial(n, p), geometric(p)"
    assert f"Write one of {forms}, poisson(mean)." in str(error.value)


@pytest.mark.parametrize("quantile", [0.0, 1 - 2**-53])
def test_extreme_random_number_gives_sample_in_support(inline_model, monkeypatch, quantile):
    state = inline_model(format_model("Real", "gamma(1, 1)")).plant.create_state()
    monkeypatch.setattr(sampling, "sample_unit_interval", lambda _: quantile)
    assert 0 <= sampling.sample_binomial(state, 10**9, 1e-8) < 1000
    assert 1 <= sampling.sample_geometric(state, 1e-9) < 2**40
    assert 0.1 <= sampling.sample_triangular(state, 0.1, 0.1, 0.3) <= 0.3
    assert sampling.sample_triangular(state, 2.0, 2.0, 2.0) == 2.0
    assert 0 <= sampling.sample_weibull(state, 0.5, 1.0) < 2000

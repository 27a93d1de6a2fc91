import numpy as np
import pytest
from scipy import stats

from umlrl import ModelError
from umlrl.runtime.healing import Watch
from umlrl.runtime.healing.detection import has_lower_mean

DISTRIBUTIONS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "rare failures": lambda rng, n: np.where(rng.random(n) < 0.05, -100.0, 10.0),
    "long tail": lambda rng, n: -rng.lognormal(0, 2, n),
}


@pytest.mark.parametrize("shape", DISTRIBUTIONS)
def test_false_alarm_rate_is_bounded(shape):
    rng, sample, trials = np.random.default_rng(0), DISTRIBUTIONS[shape], 400
    alarms = sum(
        has_lower_mean(sample(rng, 10), sample(rng, 40), 0.1, seed) for seed in range(trials)
    )
    assert 10 <= alarms <= stats.binom.ppf(0.99, trials, 0.1)


def test_only_lower_mean_is_detected():
    low, high = np.random.default_rng(0).normal([[0], [0.3]], size=(2, 500))
    assert has_lower_mean(low, high) and not has_lower_mean(high, low)
    assert not has_lower_mean([0.1] * 50, [0.1] * 70)
    assert has_lower_mean([0.1] * 50, [0.1001] * 70)


def test_watch_tests_once_per_window():
    watch = Watch(window=5, reference=20)
    returns = [10.0] * 25 + [7.0] * 10
    assert [i for i, total in enumerate(returns) if watch.record_return(total)] == [29, 34]
    watch.reset_reference()
    assert not any(watch.record_return(7.0) for _ in range(40))


def test_watch_rejects_small_samples_and_nan():
    with pytest.raises(ModelError, match="too few"):
        Watch(window=2, reference=5)
    with pytest.raises(ModelError, match="finite"):
        Watch().record_return(float("nan"))

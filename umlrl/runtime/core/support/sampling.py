"""Implement distributions that either sample or enumerate, for the simulator and the solver.

To enumerate all outcomes, run the same code repeatedly from the same state:

    begin_enumeration(state)
    while True:
        ...  # Code that draws. `state.probability` is then the probability of this outcome.
        if not advance_enumeration(state):
            break
"""

import math

from ..state import MAX_DRAWS, State
from .arithmetic import check_finite, exp
from .lists import decode_real, get_item, get_size
from .runtime_errors import ERROR_CONTINUOUS_DRAW, ERROR_TOO_MANY_OUTCOMES, raise_error

MAX_OUTCOME_COUNT = 1_000_000
OMITTED_TAIL_PROBABILITY = 1e-14
"""The probability of the outcomes that the enumeration of an unbounded distribution omits."""
MIN_OUTCOME_PROBABILITY = 1e-100
"""The floor on the probability of a possible outcome, so that it does not underflow to 0."""
MAX_INVERSION_MEAN = 32.0
"""A binomial distribution with a larger mean is split before it is sampled by inversion."""

# SplitMix64's constants, as signed words.
SPLITMIX_GAMMA = 0x9E3779B97F4A7C15 - 2**64
SPLITMIX_MULTIPLIER_1 = 0xBF58476D1CE4E5B9 - 2**64
SPLITMIX_MULTIPLIER_2 = 0x94D049BB133111EB - 2**64


def sample_unit_interval(state: State) -> float:
    """Sample from [0, 1) with SplitMix64. `rng_state` is its counter, and starts below 2**62.

    Each shift is masked, so that Python's unbounded integers and 64-bit words agree.
    """
    state.rng_state += 1
    z = state.rng_state * SPLITMIX_GAMMA
    z = (z ^ (z >> 30 & 2**34 - 1)) * SPLITMIX_MULTIPLIER_1
    z = (z ^ (z >> 27 & 2**37 - 1)) * SPLITMIX_MULTIPLIER_2
    z ^= z >> 31 & 2**33 - 1
    return (z >> 11 & 2**53 - 1) * 2.0**-53


def begin_enumeration(state: State) -> None:
    """Switch from sampling to enumeration, and select the first outcome."""
    state.enumeration_index = 1
    state.draw_count = state.decided_draw_count = 0
    state.probability = 1.0


def advance_enumeration(state: State) -> bool:
    """Select the next combination of draws, the last varying fastest; return False at the end."""
    last = state.decided_draw_count - 1
    while last >= 0 and state.branch_indices[last] + 1 == state.branch_counts[last]:
        last -= 1
    if last < 0:
        state.enumeration_index = 0
        return False
    state.branch_indices[last] += 1
    state.decided_draw_count = last + 1
    state.draw_count = 0
    state.probability = 1.0
    state.enumeration_index += 1
    if state.enumeration_index > MAX_OUTCOME_COUNT:
        raise_error(state, ERROR_TOO_MANY_OUTCOMES, 0.0)
    return True


def take_branch(state: State, count: int) -> int:
    """Return which of `count` branches the current outcome takes at the next draw."""
    draw = state.draw_count
    if draw == state.decided_draw_count:
        if draw == MAX_DRAWS:
            raise_error(state, ERROR_TOO_MANY_OUTCOMES, 0.0)
        state.branch_indices[draw] = 0
        state.branch_counts[draw] = count
        state.decided_draw_count = draw + 1
    state.draw_count = draw + 1
    return state.branch_indices[draw]


def sample_bernoulli(state: State, probability: float) -> bool:
    """Return True with the given `probability`."""
    if not state.enumeration_index:
        return sample_unit_interval(state) < probability
    if probability <= 0.0 or probability >= 1.0:
        return probability >= 1.0
    is_success = take_branch(state, 2) == 1
    state.probability *= probability if is_success else 1.0 - probability
    return is_success


def sample_index(state: State, count: int) -> int:
    """Sample uniformly from `range(count)`."""
    if not state.enumeration_index:
        return int(sample_unit_interval(state) * count)
    state.probability /= count
    return take_branch(state, count)


def find_valid_action(state: State, rank: int) -> int:
    """Return the valid action that has `rank` valid actions before it."""
    action = 0
    while rank or not state.mask[action]:
        rank -= state.mask[action]
        action += 1
    return action


def sample_integer(state: State, low: int, high: int) -> int:
    """Sample uniformly from `low` to `high`, both included."""
    if float(high) - float(low) > 2.0**53:
        raise_error(state, ERROR_TOO_MANY_OUTCOMES, 0.0)
    return low + sample_index(state, high - low + 1)


def sum_weights(state: State, weights: int) -> float:
    """Return the sum of the list of Reals `weights`, or NaN if one of them is negative."""
    total = 0.0
    for i in range(get_size(state, weights)):
        weight = decode_real(state, get_item(state, weights, i))
        total += weight if weight >= 0.0 else math.nan
    return total


def sample_weighted_index(state: State, weights: int, total: float) -> int:
    """Sample an index in proportion to the list of Reals `weights`, whose sum is `total`."""
    positive_count = 0
    for i in range(get_size(state, weights)):
        positive_count += decode_real(state, get_item(state, weights, i)) > 0.0
    remainder = (
        float(take_branch(state, positive_count))
        if state.enumeration_index
        else sample_unit_interval(state) * total
    )
    chosen = 0
    for i in range(get_size(state, weights)):
        weight = decode_real(state, get_item(state, weights, i))
        if weight > 0.0 and remainder >= 0.0:
            chosen = i
            remainder -= 1.0 if state.enumeration_index else weight
    state.probability *= decode_real(state, get_item(state, weights, chosen)) / total
    return chosen


def sample_binomial(state: State, trial_count: int, probability: float) -> int:
    """Sample the number of successes in `trial_count` trials. Enumeration covers every outcome."""
    if probability <= 0.0 or probability >= 1.0:
        return trial_count if probability >= 1.0 else 0
    if state.enumeration_index:
        if trial_count >= MAX_OUTCOME_COUNT:
            raise_error(state, ERROR_TOO_MANY_OUTCOMES, 0.0)
        count = take_branch(state, trial_count + 1)
        log_mass = math.lgamma(trial_count + 1.0) - math.lgamma(count + 1.0)
        log_mass -= math.lgamma(trial_count - count + 1.0)
        log_mass += count * math.log(probability) + (trial_count - count) * math.log1p(-probability)
        state.probability *= max(math.exp(log_mass), MIN_OUTCOME_PROBABILITY)
        return count
    # A trial succeeds if its uniform number is below `probability`. The median of those numbers has
    # a beta distribution and decides half of the trials, so the time is logarithmic in their count.
    count = 0
    while trial_count * min(probability, 1.0 - probability) > MAX_INVERSION_MEAN:
        rank = trial_count // 2 + 1
        below = sample_gamma(state, float(rank), 1.0)
        median = below / (below + sample_gamma(state, float(trial_count + 1 - rank), 1.0))
        if median < probability:
            count += rank
            trial_count -= rank
            probability = (probability - median) / (1.0 - median)
        else:
            trial_count = rank - 1
            probability /= median
    if probability > 0.5:
        return count + trial_count - invert_binomial(state, trial_count, 1.0 - probability)
    return count + invert_binomial(state, trial_count, probability)


def invert_binomial(state: State, trial_count: int, probability: float) -> int:
    """Sample a binomial count with a small mean by inversion; `probability` is at most 0.5."""
    mass, odds = math.exp(trial_count * math.log1p(-probability)), probability / (1.0 - probability)
    count, remainder = 0, sample_unit_interval(state) - mass
    # Rounding can leave a remainder that the masses never cover, until they underflow.
    while remainder >= 0.0 and count < trial_count and mass > 0.0:
        mass *= odds * (trial_count - count) / (count + 1)
        count += 1
        remainder -= mass
    return count


def sample_geometric(state: State, probability: float) -> int:
    """Sample the number of trials up to and including the first success."""
    if probability >= 1.0:
        return 1
    rate = -math.log1p(-probability)
    if not state.enumeration_index:
        return 1 + int(sample_exponential(state, 1.0) / rate)
    outcome_count = 1 + int(-math.log(OMITTED_TAIL_PROBABILITY) / rate)
    if outcome_count > MAX_OUTCOME_COUNT:
        raise_error(state, ERROR_TOO_MANY_OUTCOMES, 0.0)
    failure_count = take_branch(state, outcome_count)
    state.probability *= probability * math.exp(-rate * failure_count)
    return 1 + failure_count


def sample_poisson(state: State, mean: float) -> int:
    """Sample a Poisson count. Enumeration omits tails with a total probability below 1e-14."""
    if mean == 0.0:
        return 0
    radius = 8.0 * math.sqrt(mean)
    first, last = max(0, int(mean - radius)), int(mean + radius) + 16
    count = first + take_branch(state, last - first + 1) if state.enumeration_index else first
    mass = math.exp(count * math.log(mean) - mean - math.lgamma(count + 1.0))
    if state.enumeration_index:
        state.probability *= mass
        return count
    remainder = sample_unit_interval(state) - mass
    while remainder >= 0.0 and count < last:
        count += 1
        mass *= mean / count
        remainder -= mass
    return count


def sample_uniform(state: State, low: float, high: float) -> float:
    """Sample a Real uniformly from `low` to `high`."""
    if state.enumeration_index:
        raise_error(state, ERROR_CONTINUOUS_DRAW, 0.0)
    return low + (high - low) * sample_unit_interval(state)


def sample_exponential(state: State, mean: float) -> float:
    """Sample from the exponential distribution with the given `mean`."""
    return -mean * math.log(1.0 - sample_uniform(state, 0.0, 1.0))


def sample_normal(state: State, mean: float, deviation: float) -> float:
    """Sample from a normal distribution by the Box-Muller transform."""
    radius = math.sqrt(sample_exponential(state, 2.0))
    return mean + deviation * radius * math.cos(math.tau * sample_unit_interval(state))


def sample_triangular(state: State, low: float, mode: float, high: float) -> float:
    """Sample from the triangular distribution on `low..high` with its peak at `mode`."""
    width, quantile = check_finite(state, high - low), sample_uniform(state, 0.0, 1.0)
    # The square roots are separate, since the product of two widths could overflow.
    if quantile * width < mode - low:
        return min(low + math.sqrt(quantile * width) * math.sqrt(mode - low), mode)
    return max(high - math.sqrt((1.0 - quantile) * width) * math.sqrt(high - mode), mode)


def sample_lognormal(state: State, mu: float, sigma: float) -> float:
    """Sample a number whose logarithm is normal, with mean `mu` and standard deviation `sigma`."""
    return check_finite(state, exp(sample_normal(state, mu, sigma)))


def sample_weibull(state: State, shape: float, scale: float) -> float:
    """Sample from the Weibull distribution, as a power of an exponential sample."""
    base = sample_exponential(state, 1.0)
    # LLVM replaces `pow` by `sqrt` for a constant shape of 2, which can differ in the last bit.
    return check_finite(state, scale * exp(math.log(base) / shape)) if base > 0.0 else 0.0


def sample_gamma(state: State, shape: float, scale: float) -> float:
    """Sample from the gamma distribution, by the rejection method of Marsaglia and Tsang (2000)."""
    if shape < 1.0:
        scale *= math.exp(-sample_exponential(state, 1.0) / shape)
        shape += 1.0
    center = shape - 1.0 / 3.0
    deviation = 1.0 / (3.0 * math.sqrt(center))
    while True:
        normal = sample_normal(state, 0.0, 1.0)
        root = 1.0 + deviation * normal
        if root > 0.0:
            cube = root * root * root
            log_acceptance = 0.5 * normal * normal + center * (1.0 - cube + math.log(cube))
            if -sample_exponential(state, 1.0) <= log_acceptance:
                return check_finite(state, scale * (center * cube))

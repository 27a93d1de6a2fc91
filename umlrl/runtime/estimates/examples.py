"""Training examples: the inputs at one step, paired with a target from later in the episode.

The readings of an episode are an array indexed by step, subject and column. The columns are whether
the guard held, the value of the target expression at that step, and the inputs. An example takes
its inputs from the earlier step only, so that the future cannot leak into them.
"""

import numpy as np

from ..core.metadata import EstimatedQuery
from ..storage.arrays import BoolArray, FloatArray, IntArray

GUARD_COLUMN, TARGET_COLUMN, FIRST_INPUT_COLUMN = range(3)

MAX_EXAMPLE_COUNT = 100_000
"""Beyond this count, a uniform sample of the examples is retained."""

type _Chunk = tuple[FloatArray, FloatArray, IntArray, FloatArray]
"""Inputs, targets, episode indices and random keys."""


class ExampleReservoir:
    """A bounded uniform sample of the examples of one query."""

    def __init__(self, query: EstimatedQuery, rng: np.random.Generator) -> None:
        self.query, self._rng = query, rng
        # Each example has a random key, and is retained while its key is below the sampling rate.
        self._rate, self._example_count = 1.0, 0
        no_inputs = np.empty((0, query.input_count))
        self._chunks: list[_Chunk] = [(no_inputs, np.empty(0), np.empty(0, int), np.empty(0))]

    def add_episode(self, readings: FloatArray, episode_index: int, terminated: bool) -> None:
        """Add the examples in `readings`; `terminated` is false if the episode was truncated."""
        query, rng = self.query, self._rng
        steps, subjects = np.nonzero(readings[:, :, GUARD_COLUMN])
        horizon_count = query.last - query.first + 1
        total = len(steps) * horizon_count
        self._rate = min(self._rate, 4 * MAX_EXAMPLE_COUNT / max(total, 1))
        sample = rng.choice(total, rng.binomial(total, self._rate), replace=False)
        steps, subjects = steps[sample // horizon_count], subjects[sample // horizon_count]
        horizons = query.first + sample % horizon_count
        inputs = readings[steps, subjects, FIRST_INPUT_COLUMN:]
        values = readings[:, :, TARGET_COLUMN]
        is_observed = steps + horizons < len(readings)
        if query.is_time:
            targets = np.minimum(_compute_waiting_times(values == 1.0)[steps, subjects], horizons)
            # Near a truncation only the short waits are observed, so using them would add bias.
            is_observed |= terminated
        else:
            targets = values[np.minimum(steps + horizons, len(values) - 1), subjects]
        if query.has_range:
            inputs = np.column_stack([inputs, horizons])
        is_valid = is_observed & np.isfinite(targets) & np.isfinite(inputs).all(axis=1)
        count = int(is_valid.sum())
        episodes, keys = np.full(count, episode_index), rng.uniform(0.0, self._rate, count)
        self._chunks.append((inputs[is_valid], targets[is_valid], episodes, keys))
        self._example_count += count
        if self._example_count > 2 * MAX_EXAMPLE_COUNT:
            self._compact_chunks()

    def get_arrays(self) -> tuple[FloatArray, FloatArray, IntArray]:
        """Return the inputs, the target and the episode index of each retained example."""
        self._compact_chunks()
        return self._chunks[0][:3]

    def _compact_chunks(self) -> None:
        inputs, targets, episodes, keys = map(np.concatenate, zip(*self._chunks, strict=True))
        if len(keys) > MAX_EXAMPLE_COUNT:
            self._rate = min(self._rate, np.partition(keys, MAX_EXAMPLE_COUNT)[MAX_EXAMPLE_COUNT])
        mask = keys < self._rate
        self._chunks = [(inputs[mask], targets[mask], episodes[mask], keys[mask])]
        self._example_count = int(mask.sum())


def _compute_waiting_times(condition: BoolArray) -> FloatArray:
    """Return for each step and subject the ticks until `condition` next holds, or infinity."""
    steps = np.arange(len(condition))[:, None]
    next_steps: FloatArray = np.minimum.accumulate(np.where(condition, steps, np.inf)[::-1])[::-1]
    return next_steps - steps

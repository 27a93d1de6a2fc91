"""Binomial opinions of subjective logic (Josang, 2016), vectorized over arrays."""

from dataclasses import dataclass

import numpy as np

from umlrl.runtime.storage.arrays import FloatArray, IntArray

MIN_VALUE, MAX_VALUE = -2, 2
"""The ends of the scale on which advice is given."""


@dataclass(frozen=True)
class Opinion:
    """Belief and disbelief. The remainder to 1 is uncertainty.

    There is no base rate, since it cancels when the opinion is fused with a policy, which is
    certain.
    """

    belief: FloatArray
    disbelief: FloatArray

    @classmethod
    def from_value(cls, value: FloatArray, uncertainty: FloatArray) -> Opinion:
        """Split `1 - uncertainty` between belief and disbelief by the position of `value`."""
        fraction = (value - MIN_VALUE) / (MAX_VALUE - MIN_VALUE)
        return cls(fraction * (1.0 - uncertainty), (1.0 - fraction) * (1.0 - uncertainty))


class OpinionFusion:
    """The belief-constraint fusion of any number of opinions on each subject.

    Fusion multiplies the plausibilities of a subject, and those of its opposite. It is therefore
    commutative, and accumulates as sums of logarithms.
    """

    def __init__(self, subject_count: int) -> None:
        self._log_plausibility, self._log_opposite_plausibility = np.zeros((2, subject_count))

    def add(self, subjects: IntArray, opinions: Opinion) -> None:
        """Fuse `opinions` into the opinions on the subjects with the indices `subjects`."""
        with np.errstate(divide="ignore"):
            np.add.at(self._log_plausibility, subjects, np.log1p(-opinions.disbelief))
            np.add.at(self._log_opposite_plausibility, subjects, np.log1p(-opinions.belief))

    @property
    def conflicts(self) -> IntArray:
        """The subjects on which two opinions are certain and opposed."""
        return np.flatnonzero(
            np.maximum(self._log_plausibility, self._log_opposite_plausibility) == -np.inf
        )

    @property
    def support(self) -> FloatArray:
        """The probability that a prior of 0.5 becomes after fusion. There must be no conflict."""
        return np.exp(
            self._log_plausibility
            - np.logaddexp(self._log_plausibility, self._log_opposite_plausibility)
        )


def discount_by_distance(
    distance: FloatArray, max_distance: FloatArray, max_uncertainty: FloatArray
) -> FloatArray:
    """Return an uncertainty that grows linearly up to `max_uncertainty` at `max_distance`."""
    return max_uncertainty * np.clip(distance / max_distance, 0.0, 1.0)

"""Preserve a trainer's policy when memory runs out."""

import errno
import mmap
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from ..policies.policy import Policy
from ..storage.errors import StateSpaceTooLargeError
from .trainer import Trainer

RESERVE_BYTES = 2**26
"""Address space that is held during training and released for building the policy."""


class TrainingMemoryError(StateSpaceTooLargeError):
    """Training ran out of memory. `policy` is the policy so far."""

    policy: Policy


@contextmanager
def recover_policy(trainer: Trainer) -> Iterator[None]:
    """Turn a failed allocation in the block into a TrainingMemoryError that holds the policy."""
    try:
        with mmap.mmap(-1, RESERVE_BYTES, access=mmap.ACCESS_COPY):
            yield
    except Exception as error:
        if not _is_allocation_failure(error):
            raise
        traceback.clear_frames(error.__traceback__)
        name = trainer.plant.metadata.name
        failure = TrainingMemoryError(f"Training of {name} ran out of memory.")
        failure.policy = trainer.policy("full")
        raise failure from None


def _is_allocation_failure(error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    # PyTorch raises a plain RuntimeError.
    is_from_torch = isinstance(error, RuntimeError) and "allocate memory" in str(error)
    return is_from_torch or isinstance(error, MemoryError)

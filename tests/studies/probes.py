"""Trial functions that report how they ran. Workers receive them by value, as from a script."""

import os
import signal
import time
from pathlib import Path

from umlrl import ModelError


def echo_arguments(plant, number, log=None):
    if log:
        with Path(log).open("a") as file:
            file.write(f"{number}\n")
    if number < 0:
        raise ModelError(f"{number} is negative")
    return {
        "number": number,
        "parameters": plant.create_state().read_values(plant.metadata.parameters),
    }


def is_shielded(plant):
    return {"shield": plant.shield is not None}


def double_number(plant, number):
    return {"number": 2 * number}


def wait_for_gate(plant, number, gate):
    """Return at once if `number` <= 2. Otherwise write a PID file and wait until `gate` exists."""
    gate = Path(gate)
    if number > 2 and not gate.exists():
        gate.with_name(f"{os.getpid()}.pid").touch()
        for _ in range(6000):
            if not gate.exists():
                time.sleep(0.01)
    return {"number": number}


def kill_worker(plant):
    os.kill(os.getpid(), signal.SIGKILL)

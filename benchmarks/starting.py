"""The time from a new process to an environment's first step, with a cold and a warm cache.

    python benchmarks/starting.py [MODEL ...]

Times are the whole process's CPU seconds, imports included, and the best of three.
"""

import os
import subprocess
import sys
import tempfile

from timing import MODELS, use_one_core

CONSTRUCTORS = {
    "make": "umlrl.make(sys.argv[1])",
    "make, compiled": "umlrl.make(sys.argv[1], compiled=True)",
    "make_vec, 4,096": "umlrl.make_vec(sys.argv[1], 4096)",
}

PROGRAM = """
import sys, time, umlrl
env = {}
env.reset(seed=0)
env.step(env.action_space.sample())
print(time.process_time())
"""


def time_cold_and_warm(constructor: str, model: str) -> list[float]:
    command = [sys.executable, "-c", PROGRAM.format(constructor), model]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"UMLRL_CACHE": cache}
        return [float(subprocess.check_output(command, env=environment)) for _ in range(2)]


if __name__ == "__main__":
    use_one_core()
    print("| model | constructor | cold | warm |\n" + "| --- " * 4 + "|")
    for name in sys.argv[1:] or ["cartpole", "festo"]:
        for label, constructor in CONSTRUCTORS.items():
            runs = [
                time_cold_and_warm(constructor, str(MODELS / name / f"{name}.use"))
                for _ in range(3)
            ]
            cold, warm = map(min, zip(*runs, strict=True))
            print(f"| {name} | {label} | {cold:.2f} s | {warm:.2f} s |", flush=True)

"""Print an instance of factory.use with any number of shifts, and of workers in each."""

import argparse
from collections.abc import Iterator

WALKS = (7, 16, 14)


def generate_commands(shifts: int, workers: int) -> Iterator[str]:
    yield "!new Site('site')"
    yield "!new Clock('clock')"
    yield "!insert (site, clock) into Keeps"
    for n in range(1, shifts + 1):
        yield f"\n!new Shift('shift{n}')"
        yield f"!shift{n}.walk := {WALKS[(n - 1) % len(WALKS)]}"
        yield f"!insert (site, shift{n}) into Runs"
        for name, count, flag in ("worker", workers, "false"), ("standby", workers // 2, "true"):
            yield (
                f"!for i in Sequence{{1..{count}}} do "
                f"w := new Worker('{name}{n}_' + i.toString()); "
                f"w.isStandby := {flag}; insert (shift{n}, w) into Employs end"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shifts", type=int)
    parser.add_argument("workers", type=int, help="in each shift, with half as many standbys")
    arguments = parser.parse_args()
    if arguments.shifts < 1 or arguments.workers < 2:
        parser.error("a factory has at least one shift of two workers")
    print("\n".join(generate_commands(arguments.shifts, arguments.workers)))

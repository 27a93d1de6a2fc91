"""Print an instance of flowline.use with any number of stations."""

import argparse
from collections.abc import Iterator

SPEEDS = (0.9, 0.7, 0.8)


def generate_commands(stations: int) -> Iterator[str]:
    yield "!new Crew('crew')"
    for n in range(1, stations + 1):
        yield f"!new Station('s{n}')"
        yield f"!s{n}.speed := {SPEEDS[(n - 1) % len(SPEEDS)]}"
        if n > 1:
            yield f"!new Buffer('b{n - 1}')"
            yield f"!insert (s{n - 1}, b{n - 1}) into Feeds"
            yield f"!insert (b{n - 1}, s{n}) into Draws"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stations", type=int)
    stations = parser.parse_args().stations
    if stations < 1:
        parser.error("a line has at least one station")
    print("\n".join(generate_commands(stations)))

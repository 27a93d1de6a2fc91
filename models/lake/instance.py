"""Print the instance of lake.use for a map of S (start), F (ice), H (hole) and G (goal)."""

import argparse
from collections.abc import Iterator, Sequence

SURFACES = {"H": "hole", "G": "goal"}


def generate_commands(rows: Sequence[str], slippery: bool) -> Iterator[str]:
    yield from (f"-- {row}" for row in rows)
    yield "!new Lake('lake')"
    yield f"!lake.slippery := {str(slippery).lower()}"
    yield "!new Agent('agent')"
    yield "!insert (agent, lake) into Crossing"
    for r, row in enumerate(rows):
        yield f"!create {', '.join(f'r{r}c{c}' for c in range(len(row)))} : Tile"
        for c, letter in enumerate(row):
            tile = f"r{r}c{c}"
            parts = [f"{tile}.row := {r}", f"{tile}.column := {c}"]
            if letter in SURFACES:
                parts.append(f"{tile}.surface := Surface::{SURFACES[letter]}")
            if letter == "S":
                parts.append(f"insert (agent, {tile}) into Position")
            if c:
                parts.append(f"insert (r{r}c{c - 1}, {tile}) into Row")
            if r:
                parts.append(f"insert (r{r - 1}c{c}, {tile}) into Column")
            yield f"!{'; '.join(parts)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="+", help="the map's rows from the top, such as SF HG")
    parser.add_argument("--slippery", action="store_true")
    arguments = parser.parse_args()
    letters = "".join(arguments.rows)
    if len(set(map(len, arguments.rows))) > 1:
        parser.error("the rows differ in length")
    if set(letters) - set("SFHG") or letters.count("S") != 1:
        parser.error("a map has one S, and otherwise only F, H and G")
    print("\n".join(generate_commands(arguments.rows, arguments.slippery)))

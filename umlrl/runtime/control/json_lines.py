"""Serve a controller over a pipe, with one line of JSON for each state and each answer."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import IO, Any

from ..storage.errors import ModelError
from .controller import Controller

MAX_LINE_BYTES = 1 << 24


def serve_json_lines(controller: Controller, source: IO[bytes]) -> Iterator[str]:
    """Yield the JSON answer to each nonblank line of `source`, as soon as the line is read.

    A line is a state, or an episode's `return` with readings of parameters. The answer to a
    malformed line has only the key `error`.
    """
    while line := source.readline(MAX_LINE_BYTES):
        if len(line) == MAX_LINE_BYTES and not line.endswith(b"\n"):
            while line and not line.endswith(b"\n"):
                line = source.readline(MAX_LINE_BYTES)
            yield json.dumps({"error": f"the line is longer than {MAX_LINE_BYTES >> 20} MiB"})
        elif line.strip():
            yield json.dumps(_handle_line(controller, line))


def _handle_line(controller: Controller, line: bytes) -> dict[str, object]:
    try:
        values = _parse_line(line)
        if "return" in values:  # No variable has this name, since theirs contain a dot.
            total_reward = values.pop("return")
            if type(total_reward) not in (int, float) or not abs(total_reward) < 1e300:
                raise ModelError(f"a return is a finite number, not {json.dumps(total_reward)}")
            alarm = controller.report(total_reward, values)
            return {"alarm": alarm and asdict(alarm)}
        decision = controller.decide(values)
    except ModelError as error:
        return {"error": str(error)}
    answer = {"action": decision.action, "status": decision.status, "failing": decision.failing}
    stop = {"error": decision.reason, "proven": decision.proven} if decision.action is None else {}
    return {**answer, **stop}


def _parse_line(line: bytes) -> dict[str, Any]:
    try:
        values = json.loads(line.decode("utf-8-sig"), object_pairs_hook=_reject_duplicate_keys)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"the line is not JSON: {error}") from None
    if not isinstance(values, dict):
        raise ModelError("a state is a JSON object from variables' names to values")
    # Nesting just within the parser's limit would overflow the stack in a message that quotes it.
    for name, value in values.items():
        items = value if isinstance(value, list) else [value]
        if any(isinstance(item, list | dict) for item in items):
            raise ModelError(f"the value of `{name}` is nested, and may be a list of names at most")
    return values


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise ModelError(f"the state names `{name}` more than once")
    return values

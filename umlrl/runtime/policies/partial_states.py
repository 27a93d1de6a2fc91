"""Answer for a state that omits variables, if no value of those changes the answer."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import cast

from ..core.collections import expand_collections
from ..core.metadata import MdpMetadata
from ..core.plant import Plant
from ..core.state import State
from ..core.variables import Domain, StateVariable, Value
from ..storage.errors import ModelError, format_names

MAX_COMPLETIONS = 4096
"""The maximum number of combinations of omitted values that are tried."""


def list_omitted(metadata: MdpMetadata, state: Mapping[str, Value]) -> list[StateVariable]:
    """Return the variables that `state` has no value for."""
    state = expand_collections(metadata, state)
    # `State.set_variables` reports a state that is not a mapping.
    is_mapping = isinstance(state, Mapping)
    return [
        variable for variable in metadata.variables if is_mapping and variable.name not in state
    ]


def build_omission_error(omitted: Sequence[StateVariable]) -> ModelError:
    """Create the error for a state whose `omitted` variables may change the answer."""
    names = format_names([variable.name for variable in omitted], 20)
    return ModelError(
        f"The state omits {names}, on which the answer may depend. Give every variable; "
        "`plant.instance_state | state` takes the omitted ones from the instance."
    )


def answer_partial_state[T](
    plant: Plant, state: Mapping[str, Value], answer: Callable[[Mapping[str, Value]], T]
) -> T:
    """Return the `answer` that all completions of `state` have, or raise ModelError.

    A completion for which `answer` raises counts as another answer: the plant may be in that state.
    """
    omitted = list_omitted(plant.metadata, state)
    if not omitted:
        return answer(state)
    scratch = plant.create_state()
    scratch.write_values(plant.metadata.variables, state)
    answers: set[T | None] = set()
    first_error: ModelError | None = None
    for completion in _generate_completions(scratch, state, omitted):
        try:
            answers.add(answer(completion))
        except ModelError as error:
            answers.add(None)
            first_error = first_error or error
        if len(answers) > 1:
            raise build_omission_error(omitted)
    if first_error:
        raise first_error
    # With no well-formed completion, `answer` names the given values that do not fit together.
    return cast(T, answers.pop()) if answers else answer(state)


def _generate_completions(
    scratch: State, state: Mapping[str, Value], omitted: Sequence[StateVariable]
) -> Iterator[dict[str, Value]]:
    """Yield the completions whose links and nested states are well formed."""
    ranges = [_list_values(variable.domain) for variable in omitted]
    if not all(ranges) or math.prod(map(len, ranges)) > MAX_COMPLETIONS:
        raise build_omission_error(omitted)
    for values in product(*ranges):
        assignment = {variable.name: value for variable, value in zip(omitted, values, strict=True)}
        scratch.write_values(scratch.metadata.variables, assignment)
        if scratch.steps.has_valid_links(scratch):
            yield {**state, **assignment}


def _list_values(domain: Domain) -> Sequence[Value]:
    """List the values of `domain`, or none if they are too many to try."""
    low, high = domain.bounds
    if domain.kind == "boolean":
        return [False, True]
    if domain.kind == "name":
        return [*domain.names, *[None] * domain.optional]
    if domain.kind == "integer" and high - low < MAX_COMPLETIONS:
        return range(int(low), int(high) + 1)
    return []

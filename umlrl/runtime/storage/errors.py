"""Define the errors and warnings about users' input, and help to format their messages."""

import warnings
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path

TOO_LARGE_HINT = (
    "Narrow the ranges, or use fewer objects or bins; or train a deep agent, which needs no table, "
    "with --agent ppo."
)
"""The advice that ends the message of a `StateSpaceTooLargeError`."""


class ModelError(Exception):
    """An input is invalid: a model, an instance, a state, an argument or a stored file."""


class ModelWarning(UserWarning):
    """A model, its advice or its estimates are usable, but may not mean what the user intends."""


class StateSpaceTooLargeError(ModelError):
    """A model has more states than a table may hold."""


def suggest_name(name: str, candidates: Iterable[str]) -> str:
    """Return a sentence that suggests the candidate closest to `name`, or "" if none is close."""
    spellings = {candidate.lower(): candidate for candidate in candidates}
    name = name.lower()
    matches = get_close_matches(name, spellings, n=1, cutoff=0.7)
    matches = matches or [key for key in spellings if key.endswith(f".{name}")]
    if not matches and len(name) > 1:
        # In a short name, one wrong letter already puts the similarity below the cutoff.
        matches = [
            key
            for key in spellings
            if len(key) == len(name) and sum(map(str.__ne__, key, name, strict=True)) == 1
        ]
    return f"Did you mean `{spellings[matches[0]]}`?" if matches else ""


def create_unknown_name_error(
    kind: str, name: object, valid_names: Iterable[str], owner: str = ""
) -> ModelError:
    """Create the error that `owner` has no `kind` called `name`, with a suggestion or a list."""
    names = list(valid_names)
    hint = suggest_name(str(name), names) or f"Choose from: {format_names(names, 20)}."
    subject = f"{owner} has" if owner else "There is"
    return ModelError(f"{subject} no {kind} `{name}`. {hint if names else 'There are none.'}")


def format_names(names: Sequence[str], max_count: int = 6) -> str:
    """Join the first `max_count` of `names` with commas, and count the rest."""
    omitted_count = len(names) - max_count
    return ", ".join(names[:max_count]) + f" and {omitted_count:,} more" * (omitted_count > 0)


def warn_user(message: str) -> None:
    """Issue a ModelWarning at the first caller outside this package."""
    warnings.warn(message, ModelWarning, skip_file_prefixes=(str(Path(__file__).parents[2]),))

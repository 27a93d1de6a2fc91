"""Define the hooks that a package's `custom.py` can override."""

import dis
import inspect
import warnings
from collections.abc import Iterator
from itertools import pairwise
from types import CodeType
from typing import Any

from .storage.errors import ModelError, ModelWarning, suggest_name

type _Environment = Any
"""An `envs.environment.Environment`. That class depends on this module, which cannot import it."""

_HOOK_NAMES = ("on_reset", "reward", "render")


class Hooks:
    """Python code that runs in the Gymnasium environment. Each environment has its own instance.

    Compiled loops cannot call it, so they reject a plant whose hooks could change its behavior.
    """

    def __init_subclass__(cls) -> None:
        """Warn about a public method that no hook calls, and reject one that misspells a hook."""
        used_names = _find_used_names(cls)
        for name, member in vars(cls).items():
            function = inspect.unwrap(member)
            if name.startswith("_") or name in used_names or not inspect.isfunction(function):
                continue
            file, line = function.__code__.co_filename, function.__code__.co_firstlineno
            message = f"`{name}` is not a hook and no hook calls it."
            remedy = f"If it is a helper, name it `_{name}`."
            if hint := suggest_name(name, _HOOK_NAMES):
                raise ModelError(f"{file}:{line}: {message} {hint} {remedy}")
            message += f" The hooks are {', '.join(_HOOK_NAMES)}. {remedy}"
            warnings.warn_explicit(message, ModelWarning, file, line)

    @classmethod
    def is_overridden(cls, name: str) -> bool:
        """Return whether this class overrides the hook `name`."""
        return getattr(cls, name) is not getattr(Hooks, name)

    def on_reset(self, env: _Environment) -> None:
        """Run after each reset, to set `env.state` or start processes on `env.clock`."""

    def reward(self, env: _Environment, reward: float, info: dict[str, Any]) -> float:
        """Return the reward of a step, given the model's `reward` and the step's `info`."""
        return reward

    def render(self, env: _Environment) -> str:
        """Return the text of `env.render()`."""
        return "".join(f"{name} = {value}\n" for name, value in env.state.items())


def _find_used_names(cls: type[Hooks]) -> set[str]:
    """Return the names of the hooks and of all that they or the constructor refer to."""
    namespace = getattr(inspect.getmodule(cls), "__dict__", {})
    pending, names = [*_HOOK_NAMES, "__init__"], set()
    while pending:
        if (name := pending.pop()) not in names:
            names.add(name)
            for member in (*(vars(base).get(name) for base in cls.__mro__), namespace.get(name)):
                getter = getattr(member, "fget", None) or getattr(member, "func", member)
                if getter is not None and inspect.isfunction(function := inspect.unwrap(getter)):
                    pending += _read_names(function.__code__)
    return names


def _read_names(code: CodeType) -> Iterator[str]:
    """Yield the globals and attributes that `code` reads, except the attributes of `env`."""
    for previous, instruction in pairwise(dis.get_instructions(code)):
        if isinstance(instruction.argval, CodeType):
            yield from _read_names(instruction.argval)
        elif instruction.opcode in dis.hasname and previous.argval != "env":
            yield instruction.argval

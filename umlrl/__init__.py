"""Compile UML/OCL models to reinforcement-learning environments and agents.

Start with `make`, `train` or `solve`. `help("umlrl.api")` describes the arguments that they share.
"""

from umlrl.runtime.storage.errors import ModelError, ModelWarning

# Generated packages import this package for its runtime, and must not pay for the compiler.
lazy from umlrl.api import (
    Session,
    estimate,
    evaluate,
    export,
    heal,
    load_advice,
    load_plant,
    load_policy,
    make,
    make_vec,
    solve,
    train,
    verify,
)
lazy from umlrl.controller import Controller
lazy from umlrl.runtime.control.controller import NoSafeConfiguration

__all__ = [
    "Controller",
    "ModelError",
    "ModelWarning",
    "NoSafeConfiguration",
    "Session",
    "estimate",
    "evaluate",
    "export",
    "heal",
    "load_advice",
    "load_plant",
    "load_policy",
    "make",
    "make_vec",
    "solve",
    "train",
    "verify",
]

"""Resolve the state names that `oclIsInState` takes."""

from umlrl.frontend.syntax.tree import SyntaxNode, get_bare_path
from umlrl.frontend.typecheck.checker import TypeChecker
from umlrl.ir.model.metamodel import Class, Vertex
from umlrl.runtime.storage.errors import suggest_name


def find_state(checker: TypeChecker, cls: Class, argument: SyntaxNode) -> Vertex:
    """Resolve `state` or `outer::state` in `cls`, where any enclosing name may qualify it."""
    if not (tokens := get_bare_path(argument)):
        checker.raise_error(argument, "expected the name of a state")
    *outer, name = (token.value for token in tokens)
    states = _list_states(cls)
    matches = [state for state in states if state.name == name and _is_enclosed_by(state, outer)]
    if len(matches) > 1:
        # A complete path takes precedence over the longer paths that contain it.
        exact_matches = [
            state for state in matches if _list_enclosing_names(state, regions=False)[1:] == outer
        ]
        if len(exact_matches) == 1:
            return exact_matches[0]
        paths = (f"`{'::'.join(get_state_path(cls, state))}`" for state in matches)
        checker.raise_error(
            argument, f"{cls} has several states `{name}`", f"Write {' or '.join(paths)}."
        )
    if not matches:
        names = dict.fromkeys(state.name for state in states)
        state_list = f"Its states are {', '.join(names)}." if names else "It has no state machine."
        hint = (name not in names and suggest_name(name, names)) or state_list
        checker.raise_error(argument, f"{cls} has no state `{'::'.join([*outer, name])}`", hint)
    return matches[0]


def get_state_path(cls: Class, state: Vertex) -> list[str]:
    """Return the names that `oclIsInState` needs to identify `state` among those of `cls`.

    Returns:
        The state's name if it is unique. Otherwise the names of its machine and enclosing states
        precede it, and those of its regions too if the path would still be ambiguous.
    """
    homonyms = [
        other for other in _list_states(cls) if other.name == state.name and other is not state
    ]
    if not homonyms:
        return [state.name]
    outer = _list_enclosing_names(state, regions=False)
    if any(_is_enclosed_by(other, outer) for other in homonyms):
        outer = _list_enclosing_names(state, regions=True)
    return [*outer, state.name]


def _list_states(cls: Class) -> list[Vertex]:
    vertices = (vertex for machine in cls.get_all_machines() for vertex in machine.iter_vertices())
    return [vertex for vertex in vertices if vertex.is_state]


def _list_enclosing_names(state: Vertex, regions: bool) -> list[str]:
    names = []
    vertex: Vertex | None = state
    while vertex:
        names += [vertex.region.name] if regions else []
        vertex = vertex.region.parent
        names += [vertex.name] if vertex else []
    return [state.region.machine.name, *reversed(names)]


def _is_enclosed_by(state: Vertex, outer: list[str]) -> bool:
    remaining = iter([str(state.region.machine.owner), *_list_enclosing_names(state, regions=True)])
    return all(name in remaining for name in outer)

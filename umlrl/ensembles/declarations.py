"""Read the `@Ensemble` and `@Role` marks, and add the ensemble objects that they imply.

An ensemble is an ordinary object with a `formed` flag, and its members are ordinary links.
"""

import math
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import product

from umlrl.analysis.links import explain_immutability
from umlrl.analysis.marks import has_pool_mark, read_expression, read_keyword
from umlrl.analysis.traversal import iter_ends
from umlrl.analysis.tree_builders import build_all_instances, evaluate_closed
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.frontend.typecheck.driver import check_arguments
from umlrl.interpreter.graph import ObjectGraph
from umlrl.interpreter.interpreter import Interpreter
from umlrl.interpreter.values import Object
from umlrl.ir.diagnostics import Diagnostics, InvalidModel
from umlrl.ir.model.elements import Mark
from umlrl.ir.model.metamodel import Association, AssociationEnd, Attribute, Class, Model
from umlrl.ir.model.naming import get_default_role, make_unique_name
from umlrl.ir.model.trees import Expression
from umlrl.ir.model.types import BOOLEAN, INTEGER, REAL, CollectionType

HEURISTICS = ("exclusive", "partition", "cluster")
MEMBER_VARIABLE, FORMED_ATTRIBUTE = "member", "formed"
MAX_ENSEMBLE_COUNT = 100_000


@dataclass(eq=False)
class DynamicRole:
    """A `@Role` mark. Its trees read `self`; `where`, `utility` and `position` also `member`."""

    end: AssociationEnd
    mark: Mark
    among: Expression
    where: Expression | None
    min_size: Expression | None
    max_size: Expression | None
    utility: Expression | None
    position: list[Expression]
    heuristic: str | None


@dataclass(eq=False)
class EnsembleType:
    """A concrete ensemble class, with its own and inherited `@Ensemble` marks merged."""

    cls: Class
    mark: Mark
    situation: Expression | None
    priority: Expression | None
    within: Expression | None
    copies: int
    roles: list[DynamicRole]
    depth: int = 0
    """The number of ensembles that it is nested in."""

    @property
    def has_heuristic(self) -> bool:
        """Whether a heuristic assigns members, so that all its objects form together."""
        return any(role.heuristic for role in self.roles)


@dataclass(frozen=True)
class Ensembles:
    """The ensembles of a model. All fields are empty if it has none."""

    flags: dict[Class, Attribute]
    """For each ensemble class, the attribute that is true while an object is formed."""
    ends: dict[Association, AssociationEnd]
    """The members' end of each association that is a dynamic role."""
    types: dict[Class, EnsembleType]
    """The concrete classes, outermost first."""


def read_ensembles(graph: ObjectGraph, diagnostics: Diagnostics) -> Ensembles:
    """Read and type-check the marks, or raise InvalidModel."""
    model = graph.model
    ends = {end.association: end for end in iter_ends(model) if "Role" in end.marks}
    flags: dict[Class, Attribute] = {}
    for cls in model.classes:
        if root := next((c for c in cls.get_linearization() if "Ensemble" in c.marks), None):
            with diagnostics.catch_errors():
                flags[cls] = flags.setdefault(root, _find_flag(cls, root))
    for end in ends.values():
        with diagnostics.catch_errors():
            _check_end(end, flags, model)
    diagnostics.raise_errors()
    types: list[EnsembleType] = []
    for cls in flags:
        if not cls.abstract:
            with diagnostics.catch_errors():
                types.append(_read_type(cls, flags, ends.values(), graph, diagnostics))
    diagnostics.raise_errors()
    for ensemble in types:
        ensemble.depth = _compute_depth(ensemble, types, ())
    types.sort(key=lambda ensemble: ensemble.depth)
    return Ensembles(flags, ends, {ensemble.cls: ensemble for ensemble in types})


def _find_flag(cls: Class, root: Class) -> Attribute:
    """Return the `formed` attribute that `cls` declares, or else a new one owned by `root`."""
    location = root.marks["Ensemble"].location
    if cls.association:
        raise InvalidModel.from_message(location, "an association class can't be an @Ensemble")
    if (declared := cls.get_all_attributes().get(FORMED_ATTRIBUTE)) is None:
        name = make_unique_name(FORMED_ATTRIBUTE, root.get_all_roles())
        return Attribute(name, root, BOOLEAN, location=location)
    is_set = declared.derivation or declared.marks.keys() & {"Parameter", "Reconfigurable"}
    if declared.type is not BOOLEAN or is_set or not root.conforms_to(declared.owner):
        message = f"`{declared}` is reserved for whether an ensemble is formed"
        hint = f"Declare it in `{root}` as a plain Boolean, or give it another name."
        raise InvalidModel.from_message(declared.location, message, hint)
    return declared


def _check_end(end: AssociationEnd, flags: Container[Class], model: Model) -> None:
    association = end.association
    make_error = partial(InvalidModel.from_message, end.marks["Role"].location)
    if reason := explain_immutability(association, model):
        raise make_error(f"`{association}` can't be a dynamic role: {reason}")
    if "Role" in end.opposite.marks:
        raise make_error(f"only one end of `{association}` can be a @Role")
    if (owner := end.opposite.participant) not in flags:
        message = f"`{end}` is a role of `{owner}`, which is not an @Ensemble"
        raise make_error(message, "@Role marks the end at which the members are.")
    for side in association.ends:
        if len(side.multiplicity.ranges) > 1 or side.multiplicity.lower:
            message = f"the multiplicity of `{side}` must run from 0, and is {side.multiplicity}"
            hint = 'An ensemble that is not formed has no members. Require some with min="1".'
            raise InvalidModel.from_message(side.location, message, hint)


def _read_type(
    cls: Class,
    flags: Container[object],
    ends: Iterable[AssociationEnd],
    graph: ObjectGraph,
    diagnostics: Diagnostics,
) -> EnsembleType:
    marks = [c.marks["Ensemble"] for c in cls.get_linearization() if "Ensemble" in c.marks]
    values = {key: text for mark in marks for key, text in mark.values.items()}
    mark, scope = Mark("Ensemble", values, marks[-1].location), NameScope(graph.model, cls)
    read = partial(read_expression, mark, diagnostics=diagnostics)
    within = read("within", scope, None)
    if within and within.type not in flags:
        message = f"`within` must be one ensemble, but is {within.type}"
        raise InvalidModel.from_message(within.location, message)
    count = 1
    if copies := read("copies", NameScope(graph.model), INTEGER):
        count = evaluate_closed(copies, graph)
        if not count or count < 1:
            message = "`copies` must be a number, at least 1"
            raise InvalidModel.from_message(copies.location, message)
    situation, priority = read("situation", scope, BOOLEAN), read("priority", scope, REAL)
    role_ends = (end for end in ends if cls.conforms_to(end.opposite.participant))
    roles = [_read_role(end, graph.model, diagnostics) for end in role_ends]
    return EnsembleType(cls, mark, situation, priority, within, count, roles)


def _read_role(end: AssociationEnd, model: Model, diagnostics: Diagnostics) -> DynamicRole:
    mark, cls = end.marks["Role"], end.opposite.participant
    read = partial(read_expression, mark, diagnostics=diagnostics)
    scope = NameScope(model, cls)
    member_scope = NameScope(model, cls, {MEMBER_VARIABLE: end.participant})
    heuristic = read_keyword(mark, "heuristic", HEURISTICS)
    _check_role_keys(mark, end, heuristic)
    among = read("among", scope, CollectionType("Collection", end.participant))
    size = read("size", scope, INTEGER)
    return DynamicRole(
        end,
        mark,
        among=among or build_all_instances(end.participant),
        where=read("where", member_scope, BOOLEAN),
        min_size=size or read("min", scope, INTEGER),
        max_size=size or read("max", scope, INTEGER),
        utility=read("utility", member_scope, REAL),
        position=_read_position(mark, member_scope, diagnostics),
        heuristic=heuristic,
    )


def _check_role_keys(mark: Mark, end: AssociationEnd, heuristic: str | None) -> None:
    keys, make_error = mark.values.keys(), partial(InvalidModel.from_message, mark.location)
    if "size" in keys and keys & {"min", "max"}:
        raise make_error("@Role takes `size`, or else `min` and `max`")
    if ("position" in keys) != (heuristic == "cluster"):
        raise make_error('`position` and heuristic="cluster" require each other')
    if heuristic == "cluster" and (keys & {"size", "max", "utility"} or end.multiplicity.upper):
        raise make_error(
            "a cluster has all nearby members, so it has no upper bound and no utility"
        )
    if heuristic and not end.opposite.multiplicity.is_to_one:
        message = f"a heuristic gives a member one ensemble, so `{end.opposite}` must be 0..1"
        raise InvalidModel.from_message(end.opposite.location, message)


def _read_position(mark: Mark, scope: NameScope, diagnostics: Diagnostics) -> list[Expression]:
    text = mark.values.get("position")
    if text is None or (coordinates := check_arguments(text, scope, diagnostics)) is None:
        return []
    if not coordinates or not all(tree.type.conforms_to(REAL) for tree in coordinates):
        message = "`position` must list one or more numbers"
        hint = 'Write position="member.x, member.y".'
        raise InvalidModel.from_message(text.location, message, hint)
    return coordinates


def _compute_depth(
    ensemble: EnsembleType, types: list[EnsembleType], path: tuple[EnsembleType, ...]
) -> int:
    if (within := ensemble.within) is None:
        return 0
    if ensemble in path:
        message = f"`{ensemble.cls}` would be nested in itself"
        raise InvalidModel.from_message(within.location, message)
    parents = (parent for parent in types if parent.cls.conforms_to(within.type))
    return 1 + max((_compute_depth(p, types, (*path, ensemble)) for p in parents), default=0)


def instantiate_ensembles(ensembles: Ensembles, graph: ObjectGraph) -> list[Object]:
    """Add to `graph` the missing ensemble objects, unformed, and return them."""
    interpreter, added = Interpreter(graph), list[Object]()
    for cls, ensemble in ensembles.types.items():
        interpreter.run_atomically(partial(_add_objects, ensemble, graph, interpreter, added))
        for obj in graph.get_instances(cls):
            obj.values[ensembles.flags[cls]] = False
    return added


def _add_objects(
    ensemble: EnsembleType, graph: ObjectGraph, interpreter: Interpreter, added: list[Object]
) -> None:
    """Create `ensemble.copies` objects per combination of static roles, and append to `added`."""
    cls = ensemble.cls
    ends = [end for end in cls.get_all_roles().values() if end.multiplicity.lower]
    ends = [end for end in ends if not (end.derivation or end.union)]
    are_static = all(end.multiplicity.is_to_one and end.association.is_plain for end in ends)
    if has_pool_mark(cls) or not are_static:
        return
    for end in ends:
        if any(has_pool_mark(c) for c in graph.model.classes if c.conforms_to(end.participant)):
            message = f"the objects at `{end}` are in a @Pool, so `{cls}` needs a @Pool too"
            raise InvalidModel.from_message(end.location, message, "Create each with its object.")
    extents = [graph.get_instances(end.participant) for end in ends]
    if math.prod(map(len, extents)) * ensemble.copies > MAX_ENSEMBLE_COUNT:
        message = f"`{cls}` would have over {MAX_ENSEMBLE_COUNT:,} ensembles"
        hint = "Make a static role a dynamic one."
        raise InvalidModel.from_message(ensemble.mark.location, message, hint)
    existing_counts = Counter(
        tuple(partner for end in ends for partner in graph.get_linked_objects(obj, end))
        for obj in graph.get_instances(cls)
        if obj.cls is cls
    )
    for partners in product(*extents):
        stem = "_".join([get_default_role(cls.name), *(partner.name for partner in partners)])
        for number in range(existing_counts[partners] + 1, ensemble.copies + 1):
            suffix = "" if ensemble.copies == 1 else f"_{number}" if partners else str(number)
            name = make_unique_name(stem + suffix, graph.objects_by_name)
            added.append(obj := interpreter.create_object(cls, name))
            for end, partner in zip(ends, partners, strict=True):
                link = (partner, obj) if end.index == 0 else (obj, partner)
                interpreter.insert_link(end.association, link)
                _check_upper_bound(partner, end.opposite, graph)


def _check_upper_bound(partner: Object, end: AssociationEnd, graph: ObjectGraph) -> None:
    if len(graph.get_linked_objects(partner, end)) > (end.multiplicity.upper or math.inf):
        message = f"`{partner.name}` has more than one ensemble at `{end}`"
        hint = "There is one for each combination of static roles, so make this end `*`."
        raise InvalidModel.from_message(end.location, message, hint)

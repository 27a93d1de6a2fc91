"""Errors for constructs that are valid UML and OCL, but do not define an MDP that can run."""

from collections.abc import Iterable, Iterator

from umlrl.analysis.behaviors import Behavior
from umlrl.analysis.constants import SWAPPED_RELATIONS
from umlrl.analysis.dependencies import CallGraph, get_callee_trees, get_written_feature
from umlrl.analysis.external import EXTERNAL_FEATURE
from umlrl.analysis.layout import StateLayout, is_infinite_domain
from umlrl.analysis.links import explain_immutability
from umlrl.analysis.marks import list_parameters
from umlrl.analysis.objects import ObjectTable, fits_in_slot
from umlrl.analysis.spec import MdpSpec
from umlrl.analysis.task import TaskSettings
from umlrl.analysis.traversal import iter_ends, iter_invariants
from umlrl.ir.diagnostics import Diagnostics
from umlrl.ir.lowering.variable_binding import collect_free_names
from umlrl.ir.model.elements import Mark
from umlrl.ir.model.expressions import AttributeRead, Constant, StandardCall
from umlrl.ir.model.metamodel import Association, Attribute, Model, Operation
from umlrl.ir.model.statements import Destroy, New, Unknown
from umlrl.ir.model.text import Ocl
from umlrl.ir.model.trees import Node
from umlrl.ir.model.types import BOOLEAN, REAL, CollectionType, get_element_type


def check_marked_features(objects: ObjectTable, diagnostics: Diagnostics) -> None:
    """Report marks on features whose type or kind does not allow them."""
    model = objects.model
    for end in iter_ends(model):
        mark = end.marks.get("Reconfigurable")
        if mark and (reason := explain_immutability(end.association, model)):
            message = f"the links of `{end.association}` can't change: {reason}"
            diagnostics.add_error(mark.location, message)
    for feature in model.iter_features():
        if isinstance(feature, Operation) and feature.is_query:
            for mark in feature.marks.values():
                for message in _iter_query_mark_errors(feature, mark):
                    diagnostics.add_error(mark.location, message)
        elif isinstance(feature, Attribute) and not objects.is_stored(feature):
            for name in sorted(feature.marks.keys() & {"Parameter", "Reconfigurable"}):
                expected = "a stored number, Boolean, literal or object"
                message = f"@{name} needs {expected}, and `{feature}` is not one"
                diagnostics.add_error(feature.marks[name].location, message)


def _iter_query_mark_errors(query: Operation, mark: Mark) -> Iterator[str]:
    if mark.name in ("Event", "Start", "Choose", "Draw", "Modifies"):
        yield f"@{mark.name} can't mark `{query}`: a query changes nothing"
    elif mark.name in ("Reward", "Failure"):
        expected = REAL if mark.name == "Reward" else BOOLEAN
        conforms = query.result and query.result.conforms_to(expected)
        if query.parameters or not conforms or not isinstance(query.body, Ocl):
            rule = f"a @{mark.name} query has a body, no parameters and the result {expected}"
            yield f"{rule}, and `{query}` does not"
        if mark.values:
            yield "@Reward on a query takes no value: its result is the reward"


def check_behaviors(
    behaviors: Iterable[Behavior], call_graph: CallGraph, diagnostics: Diagnostics
) -> None:
    """Report parameters that can get no value, and writes that the state cannot store."""
    for behavior in behaviors:
        for guard in behavior.guards:
            for name in sorted(collect_free_names(guard) & behavior.draws.keys()):
                message = f"`{name}` is drawn, so no precondition of `{behavior}` may read it"
                hint = "Test it in the body or in a postcondition."
                diagnostics.add_error(guard.location, message, hint)
        if behavior.role == "start" and behavior.chosen_parameters:
            message = f"the start operation `{behavior}` has a parameter with no value"
            diagnostics.add_error(behavior.operation.location, message, "Sample it with @Draw.")
        for node in call_graph.walk_with_callees(*get_callee_trees(behavior)):
            _check_write(node, call_graph.objects.model, diagnostics)


def _check_write(node: Node, model: Model, diagnostics: Diagnostics) -> None:
    feature, location = get_written_feature(node), node.location
    if isinstance(node, New | Destroy):
        cls = node.cls if isinstance(node, New) else get_element_type(node.target.type)
        message = f"objects of `{cls}` can't be created or destroyed, since it has no @Pool"
        hint = "Only a class can have one: replace an association class by a class with two roles."
        diagnostics.add_limitation(location, message, hint)
    elif isinstance(feature, Association) and (reason := explain_immutability(feature, model)):
        message = f"the links of `{feature}` can't change: {reason}"
        hint = "Use a plain binary association for links that change."
        diagnostics.add_limitation(location, message, hint)
    elif not isinstance(feature, Attribute):
        return
    elif feature.derivation:
        diagnostics.add_error(location, f"`{feature}` is derived, so it can't be written")
    elif "Parameter" in feature.marks:
        diagnostics.add_error(location, f"`{feature}` is a @Parameter, so it can't be written")
    elif not fits_in_slot(feature.type):
        hint = "Use numbers, Booleans, an enumeration or an association for what changes."
        if isinstance(feature.type, CollectionType):
            hint = 'Bound its size, as in @Capacity(size="4").'
        diagnostics.add_limitation(location, f"`{feature} : {feature.type}` can't change", hint)


def check_collection_tails(
    behaviors: Iterable[Behavior], call_graph: CallGraph, diagnostics: Diagnostics
) -> None:
    """Warn of a `subSequence` that drops the first or the last item, with no test for one item."""
    collections = call_graph.objects.pools.encodings.collections.values()
    names = {collection.size: collection.attribute.name for collection in collections}
    for behavior in behaviors if names else ():
        nodes = list(call_graph.walk_with_callees(*get_callee_trees(behavior)))
        tested = set(map(_get_compared_attribute, nodes))
        for node in nodes:
            match node:
                case StandardCall(
                    "->subSequence" | "->subOrderedSet",
                    (_, Constant(2), AttributeRead(attribute=size))
                    | (
                        _,
                        Constant(1),
                        StandardCall("-", (AttributeRead(attribute=size), Constant(1))),
                    ),
                ) if size in names and size not in tested:
                    name = names[size]
                    message = f"this is undefined, not empty, if `{name}` has one item"
                    hint = f"To remove a last item, test `{name}->size() > 1` with an `if`."
                    diagnostics.add_warning(node.location, message, hint)


def _get_compared_attribute(node: Node) -> Attribute | None:
    """Return the size that `node` compares with a constant, unless it only tests for emptiness."""
    match node:
        case StandardCall(">=" | "<", (_, Constant(1))) | StandardCall(_, (_, Constant(0))):
            return None
        case StandardCall(
            name, (AttributeRead() as read, Constant()) | (Constant(), AttributeRead() as read)
        ) if name in (*SWAPPED_RELATIONS, "<>"):
            return read.attribute
    return None


def check_initial_values(call_graph: CallGraph, diagnostics: Diagnostics) -> None:
    """Report an `init` that reads an estimate or a parameter, which can change after it ran."""
    model = call_graph.objects.model
    parameters = list_parameters(model)
    for feature in model.iter_features():
        if isinstance(feature, Attribute) and (initial := feature.initial):
            reads = call_graph.get_reads(initial.expression)
            if EXTERNAL_FEATURE in reads:
                message = f"`{feature}` is initialized once, so it can't read an estimate"
                diagnostics.add_error(initial.location, message, "Use `derive:`, or a @Start().")
            for parameter in filter(reads.__contains__, parameters):
                message = (
                    f"`{feature}` is initialized once, so setting `{parameter}` won't change it"
                )
                hint = "Use `derive:`, or set it in a @Start() operation."
                diagnostics.add_warning(initial.location, message, hint)


def check_sampled_attributes(
    behaviors: Iterable[Behavior],
    layout: StateLayout,
    call_graph: CallGraph,
    diagnostics: Diagnostics,
) -> None:
    """Report an attribute that a postcondition samples, unless its codes are a finite interval."""
    nodes = call_graph.walk_with_callees(*(behavior.effect for behavior in behaviors))
    for unknown in (node for node in nodes if isinstance(node, Unknown)):
        attribute = unknown.attribute
        for domain in layout.columns[attribute].distinct_domains:
            has_gaps = domain.codes and domain.codes[-1] - domain.codes[0] >= len(domain.codes)
            if is_infinite_domain(domain) or has_gaps:
                message = f"`{attribute}` is sampled by a postcondition, but has no finite range"
                hint = "Give it a value with an equation, or an Integer a @Range with min and max."
                diagnostics.add_limitation(unknown.location, message, hint)


def check_task(
    spec: MdpSpec, settings: TaskSettings, is_rewarded: bool, diagnostics: Diagnostics
) -> None:
    """Report a task that has no objective, variable, action or possible start state."""
    location = spec.model.location
    if not (any(iter_invariants(spec.model)) or is_rewarded or spec.failure_queries):
        message = "there is nothing to learn: no invariant and no reward"
        hint = "Give --reach STATE, or add an invariant (marked @Goal()) or a @Reward."
        diagnostics.add_warning(location, message, hint)
    if not spec.variables:
        message = "nothing can change: no operation writes an attribute, a link or a state"
        hint = "Give an operation a body or a postcondition, or mark a @Reconfigurable()."
        diagnostics.add_warning(location, message, hint)
    if spec.failure_queries and "failure" not in settings:
        message = "a model with a @Failure must set the reward for a failure"
        hint = 'If it is too high, failing early is optimal: give @Task a `failure="-100"`.'
        diagnostics.add_error(spec.failure_queries[0].location, message, hint)
    if not spec.action_names:
        diagnostics.add_error(location, 'there is no action, since `idle="false"` drops noAction')
    if spec.task.start == "triggered" and not spec.checks:
        diagnostics.add_error(location, "no state is triggered, since no object has an invariant")

"""Write rules as a Complete OCL document, which adds a query `policy` to the model."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import batched, takewhile
from operator import attrgetter
from pathlib import Path
from typing import Any

from umlrl.analysis.spec import MdpSpec
from umlrl.exports.decision_matrix import DecisionMatrix
from umlrl.exports.rendering import EXPORT_SIGNATURE, build_heading_context, render_template
from umlrl.exports.rules.induction import DEFAULT_MAX_LOSS, PolicyRule, induce_rules
from umlrl.exports.rules.slack import RuleQuality
from umlrl.exports.rules.terms import TermBuilder
from umlrl.frontend.readers.files import get_marks_path
from umlrl.frontend.syntax.parser import quote_name
from umlrl.interpreter.values import Object
from umlrl.ir.model.elements import Element
from umlrl.ir.model.metamodel import AssociationEnd, Attribute, Class
from umlrl.writers.ocl import format_literal, format_type

MAX_RULES_PER_QUERY = 100
"""Each `else` nests, and parsers limit the depth. So a long list continues in another query."""

_LINE_WIDTH = 100
_CONJUNCT_MARGIN = 17
"""The columns reserved for the indentation, the keywords and the ` and ` before a conjunct."""


@dataclass
class RulesDocument:
    """The OCL text, its rules, and their quality if they may differ from the policy."""

    text: str
    rules: list[PolicyRule]
    quality: RuleQuality | None


def write_rules(
    matrix: DecisionMatrix,
    user_ocl_path: Path | None = None,
    within: float = DEFAULT_MAX_LOSS,
    initial_values: Mapping[Attribute, Any] | None = None,
) -> RulesDocument:
    """Write `matrix` as OCL rules.

    Args:
        matrix: The states and their actions.
        user_ocl_path: The model's own OCL file. A model takes only one, so its text is copied in.
        within: The fraction of the mean value that the rules may lose, in order to be fewer.
        initial_values: Values for the attributes that the rules would otherwise find undefined.
    """
    user_text, user_line_count = _read_user_ocl(user_ocl_path)

    def is_exported(feature: Element) -> bool:
        location = feature.location
        return location.file == str(user_ocl_path) and location.line > user_line_count

    spec, builder = matrix.compilation.spec, TermBuilder(matrix, is_exported)
    rules, quality = induce_rules(builder, within)
    terms = list(dict.fromkeys(term for rule in rules for term in rule.terms))
    root, navigations = _select_root(spec, {obj for rule in rules for obj in rule.objects})
    queries = []
    for batch in batched(rules, MAX_RULES_PER_QUERY, strict=False):
        objects = sorted({obj for rule in batch for obj in rule.objects}, key=attrgetter("serial"))
        variables = {builder.aliases[obj]: navigations[obj] for obj in objects}
        branches = [
            (rule, _wrap_conjuncts(rule.conjuncts), format_literal(rule.action)) for rule in batch
        ]
        name = builder.allocate_feature_name("policy")
        queries.append({"name": name, "variables": variables, "branches": branches})
    definitions = defaultdict(list)
    for invariant in dict.fromkeys(term.invariant for term in terms if term.invariant):
        name, body = builder.definitions[invariant]
        definitions[format_type(invariant.owner)].append((name, textwrap.indent(body, "    ")))
    parameters = {term.text: term.parameter_type for term in terms if term.parameter_type}
    marks_path = str(get_marks_path(Path(spec.model.location.file)))
    text = render_template(
        "rules.ocl",
        **build_heading_context(matrix),
        rule_count=len(rules),
        quality=quality if within else None,
        call=f"{quote_name(root.name)}.{queries[0]['name']}({', '.join(parameters)})",
        definitions=definitions,
        initial_values=[
            (
                f"{format_type(attribute.owner)}::{quote_name(attribute.name)}",
                format_literal(value),
                attribute.location.file == marks_path,
            )
            for attribute, value in (initial_values or {}).items()
        ],
        context=format_type(root.cls),
        queries=queries,
        parameters=parameters,
    )
    return RulesDocument(f"{user_text}\n\n{text}" if user_text else text, rules, quality)


def _read_user_ocl(path: Path | None) -> tuple[str, int]:
    """Return the text of `path` up to any previously exported rules, and its number of lines."""
    lines = path.read_text("utf-8-sig").split("\n") if path else []
    lines = list(takewhile(lambda line: not line.startswith(f"-- {EXPORT_SIGNATURE}"), lines))
    return "\n".join(lines).rstrip(), len(lines)


def _select_root(spec: MdpSpec, needed: set[Object]) -> tuple[Object, dict[Object, str]]:
    """Select the context object, and navigations to the others: by fixed links, or by name."""
    objects = spec.objects.all
    by_name = {
        obj: f"{format_type(obj.cls)}.byUseId({format_literal(obj.name)})" for obj in objects
    }
    permanent = [obj for obj in objects if obj.cls not in spec.objects.pools.flags]
    singletons = (obj for obj in permanent if len(spec.objects.get_instances(obj.cls)) == 1)
    by_links = {obj: _find_navigations(spec, obj) for obj in singletons}
    scores = {obj: (len(needed & by_links[obj].keys()), obj in needed) for obj in by_links}
    root = max(scores, key=scores.__getitem__, default=(permanent or objects)[0])
    return root, by_name | by_links.get(root, {})


def _find_navigations(spec: MdpSpec, root: Object, max_depth: int = 2) -> dict[Object, str]:
    navigations: dict[Object, str] = {root: "self"}
    for _ in range(max_depth):
        for obj, navigation in list(navigations.items()):
            for end in _list_fixed_roles(spec, obj.cls):
                targets = spec.objects.graph.get_linked_objects(obj, end)
                for position, target in enumerate(targets, 1):
                    if target.cls is end.participant:
                        step = "" if end.multiplicity.is_to_one else f"->at({position})"
                        navigations.setdefault(target, f"{navigation}.{quote_name(end.name)}{step}")
    return navigations


def _list_fixed_roles(spec: MdpSpec, cls: Class) -> Iterator[AssociationEnd]:
    """Yield the roles that always lead to the same objects, each at a known position."""
    for end in cls.get_all_roles().values():
        association = end.association
        is_refined = any(role.union or role.redefines for role in association.ends)
        is_fixed = association.is_plain and association not in spec.call_graph.mutable_features
        has_positions = end.multiplicity.is_to_one or end.ordered
        is_shadowed = end.name in cls.get_all_attributes()
        if is_fixed and has_positions and not is_refined and not is_shadowed:
            yield end


def _wrap_conjuncts(conjuncts: list[str]) -> list[str]:
    lines = conjuncts[:1]
    for conjunct in conjuncts[1:]:
        if len(lines[-1]) + len(conjunct) + _CONJUNCT_MARGIN <= _LINE_WIDTH:
            lines[-1] += f" and {conjunct}"
        else:
            lines.append(f"and {conjunct}")
    return lines

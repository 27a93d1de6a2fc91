"""Write a decision tree as a self-contained program in Python, C or Structured Text."""

from dataclasses import dataclass

from umlrl.codegen.identifiers import NameAllocator, make_identifier
from umlrl.exports.controllers.decision_tree import DecisionTree, SplitTest, induce_tree
from umlrl.exports.controllers.membership import build_membership_diagram
from umlrl.exports.decision_matrix import DecisionMatrix
from umlrl.exports.inputs import ControllerInput, Number
from umlrl.exports.rendering import build_heading_context, render_template
from umlrl.runtime.core.variables import NONE
from umlrl.runtime.decisions.verdicts import STATUSES
from umlrl.runtime.storage.errors import ModelError

CONTROLLER_TEMPLATES = {"python": "controller.py", "c": "controller.c", "st": "controller.st"}

_CONDITION_MEANINGS = {"safe": "whether all invariants hold", "failed": "whether a @Failure holds"}


@dataclass
class ControllerSource:
    """The source text of a controller, and the tree that selects its actions."""

    text: str
    tree: DecisionTree
    row_count: int
    """The size of the diagram that distinguishes the known states from all others."""


@dataclass
class PortEnumeration:
    """The values of one or more inputs, each with its code and the name of its constant."""

    name: str
    members: dict[str | None, tuple[int, str]]


@dataclass
class InputPort:
    """An input with the name and the type that it has in the target language."""

    input: ControllerInput
    name: str
    enumeration: PortEnumeration | None = None

    @property
    def bit_count(self) -> int:
        """The number of bits in the largest magnitude of an Integer input; otherwise 0."""
        magnitude = max(-self.input.lows[0], self.input.highs[-1])
        return int(magnitude).bit_length() if self.input.kind == "integer" else 0

    @property
    def is_wide(self) -> bool:
        """Whether the values do not fit in 32 bits."""
        return self.bit_count > 31


def write_controller(matrix: DecisionMatrix, language: str) -> ControllerSource:
    """Write `matrix` as a controller in `language`, which is a key of CONTROLLER_TEMPLATES.

    Raises:
        ModelError: The controller exceeds a size limit, or needs more than 64-bit floats.
    """
    has_action = matrix.answers != NONE
    levels, inputs = matrix.levels[:, has_action], matrix.inputs
    rows = build_membership_diagram(inputs, levels)
    tree = induce_tree(inputs, levels, matrix.answers[has_action])
    # One tree for both answers would need a leaf for each combination of the two trees' leaves.
    status_tree = induce_tree(inputs, levels, matrix.statuses[has_action])
    syntax, task = _ControllerSyntax(matrix, language), matrix.plant.metadata.task
    kinds = {port.input.kind for port in syntax.ports}
    has_reals = "real" in kinds
    if has_reals and any(port.bit_count > 53 for port in syntax.ports):
        raise ModelError("A controller cannot take both Reals and Integers of over 53 bits.")
    text = render_template(
        CONTROLLER_TEMPLATES[language],
        **build_heading_context(matrix),
        prefix=syntax.prefix,
        ports=syntax.ports,
        kinds=kinds,
        enumerations=syntax.enumerations.values(),
        actions=syntax.actions,
        statuses=syntax.statuses,
        conditions={name: _CONDITION_MEANINGS[name] for name in matrix.caller_conditions},
        idles_when_safe="safe" in matrix.caller_conditions and task.until == "safe",
        rows=[(*(_format_number(end, has_reals) for end in row[:2]), *row[2:]) for row in rows],
        has_reals=has_reals,
        is_wide=any(port.is_wide for port in syntax.ports),
        action_tree=tree,
        status_tree=status_tree,
        test=syntax.format_test,
    )
    return ControllerSource(text, tree, len(rows))


def _format_number(number: Number, is_real: bool) -> str:
    if not is_real:
        return str(number)
    digits, separator, exponent = repr(float(number) + 0.0).partition("e")
    # Structured Text needs a point in every Real.
    return f"{digits}{'.0' * ('.' not in digits)}{separator}{exponent}"


class _ControllerSyntax:
    """Formats identifiers and conditions in one language.

    Identifiers are ASCII, differ in more than case, and have a fixed prefix. So none is a keyword
    in any dialect.
    """

    def __init__(self, matrix: DecisionMatrix, language: str) -> None:
        self.language, self._names = language, NameAllocator()
        self.prefix = make_identifier(matrix.plant.metadata.name, "model")[:40].rstrip("_")
        for name in ("action", "decide", "constants"):
            self._names.allocate(f"{self.prefix} {name}")
        self.statuses = {name: self._allocate_constant("status", name) for name in STATUSES}
        self.enumerations: dict[tuple[str, ...], PortEnumeration] = {}
        self.ports = [self._build_port(input_) for input_ in matrix.inputs]
        self.actions = {name: self._allocate_constant("do", name) for name in matrix.actions}

    def format_test(self, test: SplitTest) -> str:
        """Return `test` as a Boolean expression."""
        port, operator = self.ports[test.input], str(test.operator)
        input_, language = port.input, self.language
        name = f"state->{port.name}" if language == "c" else port.name
        if input_.is_boolean:
            negation = {"python": "not ", "c": "!", "st": "NOT "}[language]
            return name if (operator == "==") == bool(input_.lows[test.level]) else negation + name
        if port.enumeration:
            member = input_.get_name(test.level)
            constant = port.enumeration.members[member][1]
            python_value = f"{port.enumeration.name}[{member!r}]"
            value = {"python": python_value, "c": constant, "st": f"codes.{constant}"}[language]
        else:
            is_equality = operator in ("==", "!=")
            bound = input_.lows[test.level] if is_equality else input_.get_threshold(test.level)
            value = _format_number(bound, input_.kind == "real")
        if language == "st":
            operator = {"==": "=", "!=": "<>"}.get(operator, operator)
        return f"{name} {operator} {value}"

    def _build_port(self, input_: ControllerInput) -> InputPort:
        if input_.variable is None:
            return InputPort(input_, self._allocate_name("in valid", input_.subject))
        owner, _, feature = input_.variable.name.partition(".")
        domain, enumeration = input_.variable.domain, None
        if input_.kind == "name":
            if domain.names not in self.enumerations:
                table_name = self._allocate_name("is", feature).upper()
                self.enumerations[domain.names] = PortEnumeration(table_name, {})
            enumeration = self.enumerations[domain.names]
            for code, name in [*enumerate(domain.names), *[(NONE, None)] * domain.optional]:
                if name not in enumeration.members:
                    constant = self._allocate_constant("is", feature, name or "none")
                    enumeration.members[name] = code, constant
        name = self._allocate_name("in", owner, feature, *filter(None, [input_.subject]))
        return InputPort(input_, name, enumeration)

    def _allocate_name(self, *words: str) -> str:
        return self._names.allocate(" ".join(map(make_identifier, words)))

    def _allocate_constant(self, *words: str) -> str:
        return (f"{self.prefix}_" * (self.language == "c") + self._allocate_name(*words)).upper()

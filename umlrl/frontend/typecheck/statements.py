"""Type-check SOIL statements."""

from collections.abc import Callable

from umlrl.frontend.syntax.tree import SyntaxNode, get_last_name
from umlrl.frontend.typecheck.checker import CheckAborted
from umlrl.frontend.typecheck.expressions import ExpressionChecker
from umlrl.frontend.typecheck.navigation import check_keys
from umlrl.frontend.typecheck.output_calls import check_output_call
from umlrl.frontend.typecheck.symbols import UnresolvedType, look_up_name
from umlrl.ir.model import statements as soil
from umlrl.ir.model.expressions import AttributeRead, Expression, Navigation, QueryCall, Variable
from umlrl.ir.model.metamodel import Association, AssociationEnd, Class
from umlrl.ir.model.statements import Statement
from umlrl.ir.model.types import ANY, BOOLEAN, STRING, VOID, CollectionType, Type, get_element_type

type Participants = tuple[tuple[Expression, ...], tuple[tuple[Expression, ...], ...]]


class StatementChecker(ExpressionChecker):
    """Type-check statements, with a method `_check_KIND` for each node kind of the grammar."""

    def check_body(self, syntax: SyntaxNode) -> Statement:
        """Check a whole SOIL text, which in USE's dialect has no implicit `self`."""
        if self.is_use:
            self.implicit_sources.clear()
        return self.check_statement(syntax)

    def check_statement(self, syntax: SyntaxNode) -> Statement:
        """Check one statement."""
        check: Callable[[SyntaxNode], Statement] = getattr(self, f"_check_{syntax.kind}")
        return check(syntax)

    def _check_block(self, syntax: SyntaxNode) -> Statement:
        return self.check_statement(syntax.children[0])

    def _check_statements(self, syntax: SyntaxNode) -> Statement:
        declarations, *statement_nodes = syntax.children
        with self.open_scope():
            declared = tuple(map(self._bind_local, declarations.children if declarations else ()))
            statements = self.check_each(self.check_statement, statement_nodes)
        if any(isinstance(variable.type, UnresolvedType) for variable in declared):
            raise CheckAborted
        return soil.Block(tuple(statements), declared, location=self.get_location(syntax))

    def _bind_local(self, declaration: SyntaxNode) -> Variable:
        name, type_syntax = declaration.children
        return self.bind_variable(
            name, self.symbols.resolve_type(type_syntax, self.source, self.diagnostics)
        )

    def check_value(self, syntax: SyntaxNode, type_hint: Type | None = None) -> Expression:
        """Check the right side of `:=`, which may be a `new` or a call with side effects."""
        if syntax.kind == "creation":
            return self.check_new(syntax, *syntax.children)
        if syntax.kind not in ("feature", "dot"):
            return self.check_expression(syntax, type_hint)
        value = self.check_reference(syntax, type_hint, is_action=True)
        if isinstance(value, soil.Invocation) and value.operation.result is None:
            self.raise_error(syntax, f"`{value.operation}` has no result")
        return value

    def _check_assignment(self, syntax: SyntaxNode) -> Statement:
        target_syntax, value = syntax.children
        try:
            target = self._check_target(target_syntax)
        except CheckAborted:
            self.check_value(value)
            raise
        location = self.get_location(syntax)
        expected = target.type
        if isinstance(target, Navigation) and isinstance(expected, CollectionType):
            expected = CollectionType("Collection", expected.element)
        subject = f"the value of `{self.source.get_text(target_syntax)}`"
        checked = self.require_type(self.check_value(value, expected), expected, subject)
        if isinstance(target, Variable):
            return soil.Assign(target, checked, location=location)
        if isinstance(target, AttributeRead):
            if target.attribute.derivation:
                message = f"`{target.attribute}` is derived, so assigning to it has no effect"
                self.diagnostics.add_warning(target.location, message)
                has_effect = isinstance(checked, soil.Invocation | soil.New)
                return (
                    soil.Perform(checked, location=location)
                    if has_effect
                    else soil.Block(location=location)
                )
            return soil.SetAttribute(target.source, target.attribute, checked, location=location)
        assert isinstance(target, Navigation)
        assert target.far is not None
        return soil.SetRole(target.source, target.far, checked, location=location)

    def _check_target(self, syntax: SyntaxNode) -> Expression:
        target = self.check_expression(syntax)
        match target:
            case Variable(name) if name != "self":
                return target
            case AttributeRead(attribute=attribute):
                if attribute.owner.kind == "dataType":
                    hint = f"Assign a whole new value: `{attribute.owner}(...)`."
                    self.raise_error(syntax, f"a value of {attribute.owner} can't be changed", hint)
                return target
            case Navigation(near=AssociationEnd(), far=AssociationEnd() as far):
                if self.is_use or not far.association.is_plain:
                    hint = f"Write `insert (...) into {far.association}`, or `delete`."
                    self.raise_error(syntax, f"the role `{far}` can't be assigned", hint)
                return target
        self.raise_error(syntax, "only a variable or an attribute of one object can be assigned")

    def _check_invocation(self, syntax: SyntaxNode) -> Statement:
        (node,) = syntax.children
        if node.kind == "feature" and (output := check_output_call(self, node)):
            return output
        is_name = node.kind in ("feature", "dot")
        call = self.check_reference(node, None, True) if is_name else self.check_expression(node)
        if isinstance(call, QueryCall):
            self.raise_error(node, f"`{call.operation}` is a query, so calling it does nothing")
        if not isinstance(call, soil.Invocation):
            self.raise_error(node, "this is an expression, not a statement")
        return soil.Perform(call, location=call.location)

    def _check_creation(self, syntax: SyntaxNode) -> Statement:
        return soil.Perform(self.check_value(syntax), location=self.get_location(syntax))

    def check_new(
        self,
        syntax: SyntaxNode,
        path: SyntaxNode,
        name: SyntaxNode | None,
        between: SyntaxNode | None,
    ) -> soil.New:
        """Check the node `syntax`, which is `new path(name) between (...)`."""
        cls = self.resolve_type(path)
        if not isinstance(cls, Class) or cls.kind != "class":
            self.raise_error(path, f"`{cls}` is not a class")
        if cls.abstract:
            self.raise_error(path, f"`{cls}` is abstract")
        if cls.association and not between:
            self.raise_error(path, f"`{cls}` is an association class", "Add `between (...)`.")
        if between and not cls.association:
            self.raise_error(between, f"`{cls}` is not an association class")
        name_syntax = name.children[0] if name else None
        object_name = name_syntax and self.check_as_type(name_syntax, STRING, "an object's name")
        link: Participants = (), ()
        if cls.association and between:
            link = self._check_participants(cls.association, between)
        return soil.New(cls, object_name, *link, type=cls, location=self.get_location(syntax))

    def _check_destruction(self, syntax: SyntaxNode) -> Statement:
        statements = self.check_each(self._check_destroy_target, syntax.children[0].children)
        return soil.Block(tuple(statements), location=self.get_location(syntax))

    def _check_destroy_target(self, syntax: SyntaxNode) -> Statement:
        target = self.check_expression(syntax)
        element = get_element_type(target.type)
        if element not in (ANY, VOID) and getattr(element, "kind", None) != "class":
            self.raise_error(syntax, f"only objects can be destroyed, but this is {target.type}")
        return soil.Destroy(target, location=target.location)

    def _check_insertion(self, syntax: SyntaxNode) -> Statement:
        association = self._resolve_association(syntax.children[1])
        participants = self._check_participants(association, syntax.children[0])
        node_class = soil.Insert if syntax.kind == "insertion" else soil.Delete
        return node_class(association, *participants, location=self.get_location(syntax))

    _check_deletion = _check_insertion

    def _resolve_association(self, path: SyntaxNode) -> Association:
        token, associations = get_last_name(path), self.symbols.associations
        association = look_up_name(associations, token.value)
        if association is None:
            hint = self.symbols.suggest_name(token.value, associations)
            self.raise_error(token, f"there is no association `{token.value}`", hint)
        if any(end.derivation for end in association.ends):
            self.raise_error(
                token, f"the links of `{association}` are derived, and can't be changed"
            )
        if any(end.union for end in association.ends):
            message = f"`{association}` is a union of its subsets, so this has no effect"
            self.add_warning(token, message)
        return association

    def _check_participants(self, association: Association, syntax: SyntaxNode) -> Participants:
        ends = association.ends
        if len(ends) != len(syntax.children):
            declarations = ", ".join(f"{end.name} : {end.participant}" for end in ends)
            self.raise_error(syntax, f"a link of `{association}` joins ({declarations})")
        pairs = zip(ends, syntax.children, strict=True)
        results = self.check_each(lambda pair: self._check_participant(*pair), pairs)
        objects, keys = zip(*results, strict=True)
        return objects, keys if any(keys) else ()

    def _check_participant(
        self, end: AssociationEnd, syntax: SyntaxNode
    ) -> tuple[Expression, tuple[Expression, ...]]:
        value_syntax, keys = syntax.children
        value = self.require_type(
            self.check_value(value_syntax), end.participant, f"the object at the end `{end}`"
        )
        if not keys and end.qualifiers:
            self.raise_error(
                value_syntax, f"the end `{end}` needs its keys", "They follow the object: `a {1}`."
            )
        return value, check_keys(self, end, keys) if keys else ()

    def _check_branch(self, syntax: SyntaxNode) -> Statement:
        condition, branches = self._check_guarded_bodies(*filter(None, syntax.children))
        return soil.Branch(condition, *branches, location=self.get_location(syntax))

    def _check_while_loop(self, syntax: SyntaxNode) -> Statement:
        condition, (body,) = self._check_guarded_bodies(*syntax.children)
        return soil.While(condition, body, location=self.get_location(syntax))

    def _check_guarded_bodies(
        self, condition_syntax: SyntaxNode, *bodies: SyntaxNode
    ) -> tuple[Expression, list[Statement]]:
        try:
            condition = self.check_as_type(condition_syntax, BOOLEAN, "the condition")
        except CheckAborted:
            self.check_each(self.check_statement, bodies)
            raise
        return condition, self.check_each(self.check_statement, bodies)

    def _check_for_loop(self, syntax: SyntaxNode) -> Statement:
        token, source_syntax, body = syntax.children
        source = self.check_expression(source_syntax)
        if not isinstance(source.type, CollectionType):
            hint = "To count, write `Sequence{1..n}`."
            self.raise_error(
                source_syntax, f"`for` needs a collection, but this is {source.type}", hint
            )
        with self.open_scope():
            variable = self.bind_loop_variable(token, source.type.element)
            return soil.For(
                variable, source, self.check_statement(body), location=self.get_location(syntax)
            )

    def bind_loop_variable(self, token: SyntaxNode, element: Type) -> Variable:
        """Declare the variable of a `for` loop over elements of type `element`."""
        return self.bind_variable(token, element)

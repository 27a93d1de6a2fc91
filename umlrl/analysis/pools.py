"""`@Pool`: dynamic objects, lowered to a fixed set of objects that each have an existence flag.

An object of the instance can only be destroyed. `new` activates a spare object, so that a new
object never inherits the constants of an earlier one.
"""

import itertools
from dataclasses import replace
from typing import cast

from umlrl.analysis.encodings import AttributeEncodings
from umlrl.analysis.inventory import lower_routines
from umlrl.analysis.traversal import list_stored_attributes
from umlrl.analysis.tree_builders import (
    NULL,
    build_all_instances,
    build_constant_set,
    build_integer,
    build_internal_call,
    build_not,
    build_null_or,
    build_size,
    evaluate_closed,
    is_closed,
)
from umlrl.frontend.typecheck.checker import NameScope
from umlrl.frontend.typecheck.driver import check_expression
from umlrl.interpreter.graph import ObjectGraph
from umlrl.interpreter.interpreter import Interpreter
from umlrl.interpreter.values import Object
from umlrl.ir.diagnostics import Diagnostics, InvalidModel
from umlrl.ir.lowering.expression_builders import build_and, build_standard_call
from umlrl.ir.model import expressions as ocl
from umlrl.ir.model import statements as soil
from umlrl.ir.model.elements import Mark
from umlrl.ir.model.expressions import Variable
from umlrl.ir.model.metamodel import AssociationEnd, Attribute, Class, Multiplicity
from umlrl.ir.model.naming import Namespace, get_default_role, make_unique_name
from umlrl.ir.model.text import Ocl
from umlrl.ir.model.trees import Expression, Node
from umlrl.ir.model.types import BOOLEAN, INTEGER, CollectionType, Type, get_element_type

MAX_POOL_SIZE = 100_000
CREATE_OPERATION, DESTROY_OPERATION = "«create»", "«destroy»"
"""The names of the internal operations that `new` and `destroy` are lowered to."""


class ObjectPools:
    """The pools of a model, and the lowering of trees for them and for attribute encodings.

    The constructor sets the existence flags of the objects in `graph`, and raises InvalidModel if a
    `@Pool` mark has an error.
    """

    def __init__(self, graph: ObjectGraph, diagnostics: Diagnostics) -> None:
        self._graph = graph
        self.sizes: dict[Class, int] = {}
        self.flags: dict[Class, Attribute] = {}
        """For each pooled class, the attribute that is true while an object exists."""
        self.spares: list[Object] = []
        """The objects that do not exist in the instance."""
        self.mutable_attributes: set[Attribute] = set()
        """The attributes that are not constants of a spare object."""
        self.encodings = AttributeEncodings(graph)
        self._lowered_texts: dict[Ocl, Ocl] = {}
        for cls in graph.model.classes:
            if "Pool" in cls.marks:
                with diagnostics.catch_errors():
                    self._add_pool(cls, cls.marks["Pool"], diagnostics)
        diagnostics.raise_errors()
        if self.sizes:
            self._add_flags()
            self._add_spares()

    def _add_pool(self, cls: Class, mark: Mark, diagnostics: Diagnostics) -> None:
        if cls.association:
            message = "an association class can't have a @Pool"
            raise InvalidModel.from_message(mark.location, message)
        if (text := mark.values.get("size")) is None:
            hint = 'Write @Pool(size="5").'
            raise InvalidModel.from_message(mark.location, "@Pool needs a size", hint)
        if tree := check_expression(text, NameScope(self._graph.model), diagnostics, INTEGER):
            size = evaluate_closed(tree, self._graph)
            if size is None or not 1 <= size <= MAX_POOL_SIZE:
                message = f"`size` must be a number from 1 to {MAX_POOL_SIZE:,}"
                raise InvalidModel.from_message(text.location, message)
            if (count := len(self._graph.get_instances(cls))) > size:
                message = f"the instance has {count} objects of `{cls}`, and its pool holds {size}"
                raise InvalidModel.from_message(text.location, message)
            self.sizes[cls] = size

    def _add_flags(self) -> None:
        for root in self.sizes:
            if not self.sizes.keys().isdisjoint(root.get_linearization()[:-1]):
                continue
            classes = [cls for cls in self._graph.model.classes if cls.conforms_to(root)]
            features = ((*cls.get_all_attributes(), *cls.get_all_roles()) for cls in classes)
            name = make_unique_name("exists", set(itertools.chain.from_iterable(features)))
            flag = Attribute(name, root, BOOLEAN, location=root.marks["Pool"].location)
            for cls in classes:
                if self.flags.setdefault(cls, flag) is not flag:
                    message = f"`{cls}` is in two pools: `{self.flags[cls].owner}` and `{root}`"
                    raise InvalidModel.from_message(cls.location, message)
            for obj in self._graph.get_instances(root):
                obj.values[flag] = True

    def _add_spares(self) -> None:
        graph = self._graph
        classes = (cls for cls in graph.model.classes if not cls.abstract)
        routines = itertools.chain.from_iterable(map(lower_routines, classes))
        nodes = [node for routine in routines for node in routine.effect.walk()]
        writes = (node for node in nodes if isinstance(node, soil.SetAttribute | soil.Unknown))
        attributes = (f for f in graph.model.iter_features() if isinstance(f, Attribute))
        self.mutable_attributes = {node.attribute for node in writes}
        self.mutable_attributes.update(filter(_is_set_implicitly, attributes))
        can_destroy = any(isinstance(node, soil.Destroy) for node in nodes)
        created = {node.cls for node in nodes if isinstance(node, soil.New)}
        serials = itertools.count(max((obj.serial for obj in graph.objects), default=0) + 1)
        names, interpreter = Namespace(graph.objects_by_name), Interpreter(graph)
        for cls in filter(created.__contains__, self.flags):
            spare_count = min(
                size - (0 if can_destroy else len(graph.get_instances(pool)))
                for pool, size in self.sizes.items()
                if cls.conforms_to(pool)
            )
            for serial in itertools.islice(serials, spare_count):
                spare = Object(names.claim_numbered_name(get_default_role(cls.name)), cls, serial)
                self._initialize_spare(spare, interpreter)
                self.spares.append(spare)

    def _initialize_spare(self, spare: Object, interpreter: Interpreter) -> None:
        spare.values = {self.flags[spare.cls]: False}
        for attribute in list_stored_attributes(spare.cls):
            spare.values[attribute] = None
            if attribute.initial and attribute not in self.mutable_attributes:
                tree = attribute.initial.expression
                spare.values[attribute] = interpreter.evaluate_expression(tree, {"self": spare})

    def _list_members(self, cls: Class) -> list[Object]:
        spares = (spare for spare in self.spares if spare.cls.conforms_to(cls))
        return [*self._graph.get_instances(cls), *spares]

    def is_pooled(self, type_: Type) -> bool:
        """Return whether some object of `type_` can be created or destroyed."""
        return isinstance(type_, Class) and any(cls.conforms_to(type_) for cls in self.flags)

    def get_multiplicity(self, end: AssociationEnd) -> Multiplicity:
        """Return the multiplicity of `end`, with 0 added if its owner may not exist."""
        if 0 in end.multiplicity or not self.is_pooled(end.opposite.participant):
            return end.multiplicity
        return Multiplicity(((0, 0), *end.multiplicity.ranges))

    def build_exists_test(self, obj: Expression, at_pre: bool = False) -> Expression:
        """Build the condition that `obj` exists, in the pre-state if `at_pre`."""
        tests = []
        for flag in dict.fromkeys(f for cls, f in self.flags.items() if cls.conforms_to(obj.type)):
            if obj.type.conforms_to(flag.owner):
                return ocl.AttributeRead(obj, flag, at_pre, type=BOOLEAN)
            downcast = ocl.TypeCall("oclAsType", obj, flag.owner, type=flag.owner)
            exists = ocl.AttributeRead(downcast, flag, at_pre, type=BOOLEAN)
            tests.append(build_null_or(downcast, exists))
        return build_and(tests)

    def build_existing_instances(self, cls: Class) -> Expression:
        """Build the set of the objects of `cls` that exist."""
        return self.lower_tree(build_all_instances(cls))

    def build_capacity_check(self, pool: Class, new_count: int) -> soil.Require:
        """Build the guard that `pool` has capacity for `new_count` more objects."""
        size = build_size(self.build_existing_instances(pool))
        test = build_standard_call("<=", size, build_integer(self.sizes[pool] - new_count))
        return soil.Require(test, f"the pool of {pool} is full")

    @property
    def needs_lowering(self) -> bool:
        """Whether the model has a pool or an encoded attribute."""
        return bool(self.flags or self.encodings)

    def lower_text(self, text: Ocl) -> Ocl:
        """Return `text` with its tree lowered. The result is cached, so it has one identity."""
        if self.needs_lowering and text not in self._lowered_texts:
            self._lowered_texts[text] = replace(text, tree=self.lower_tree(text.expression))
        return self._lowered_texts.get(text, text)

    def lower_tree[N: Node](self, tree: N) -> N:
        """Return `tree` with `new`, `destroy`, `allInstances` and encoded attributes lowered."""
        if not self.needs_lowering:
            return tree
        return cast(N, self._lower_node(tree.map_children(self.lower_tree)))

    def _lower_node(self, node: Node) -> Node:
        match node:
            case ocl.AllInstances(cls=cls, type=type_, location=location) if self.is_pooled(cls):
                item = Variable(get_default_role(cls.name), type=cls)
                test = self.build_exists_test(item, node.at_pre)
                members = build_constant_set(self._list_members(cls), cls)
                return ocl.Loop("select", members, (item,), test, type=type_, location=location)
            case ocl.NamedObject() if self.is_pooled(node.type):
                return ocl.If(self.build_exists_test(node, node.at_pre), node, NULL, type=node.type)
            case ocl.StandardCall("oclIsNew", (obj,)) if self.is_pooled(obj.type):
                existed = self.build_exists_test(obj, at_pre=True)
                return build_standard_call("and", self.build_exists_test(obj), build_not(existed))
            case soil.Destroy():
                return self._lower_destruction(node)
            case (
                soil.Perform(action=soil.New() as new)
                | soil.Assign(value=soil.New() as new)
                | soil.SetAttribute(value=soil.New() as new)
            ) if new.cls in self.flags:
                return self._lower_creation(node, new)
        return self.encodings.lower_node(node)

    def _lower_destruction(self, node: soil.Destroy) -> soil.Statement:
        """Lower `node`, unless it may destroy an object with no pool, which validation reports."""
        target, location, cls = node.target, node.location, get_element_type(node.target.type)
        if not isinstance(cls, Class):
            return node
        if any(obj.cls not in self.flags for obj in self._list_members(cls)):
            return node
        if not isinstance(target.type, CollectionType):
            return build_internal_call(target, DESTROY_OPERATION, location)
        item, type_ = Variable("$destroyed", type=cls), CollectionType("OrderedSet", cls)
        distinct = build_standard_call("->asOrderedSet", target, type=type_)
        body = build_internal_call(item, DESTROY_OPERATION, location)
        return soil.For(item, distinct, body, location=location)

    def _lower_creation(self, node: soil.Statement, new: soil.New) -> soil.Statement:
        cls = new.cls
        result, spare = Variable(f"$new {cls}", type=cls), Variable("spare", type=cls)
        spares = build_constant_set((obj for obj in self.spares if obj.cls is cls), cls)
        is_free = build_not(self.build_exists_test(spare))
        statements: list[soil.Statement] = [
            *(self.build_capacity_check(pool, 1) for pool in self.sizes if cls.conforms_to(pool)),
            soil.Assign(result, ocl.Loop("any", spares, (spare,), is_free, type=cls)),
            build_internal_call(result, CREATE_OPERATION, node.location),
        ]
        if not isinstance(node, soil.Perform):
            statements.append(node.map_children(lambda child: result if child is new else child))
        return soil.Block(tuple(statements), (result,), location=node.location)


def _is_set_implicitly(attribute: Attribute) -> bool:
    """Return whether `attribute` varies without an assignment: by reconfiguration, or by `init`."""
    is_computed = attribute.initial and not is_closed(attribute.initial.expression)
    return "Reconfigurable" in attribute.marks or bool(is_computed)

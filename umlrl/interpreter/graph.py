"""Store objects and links, with a journal of changes for rollback and for `@pre`."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from umlrl.interpreter.values import EvaluationError, Link, Object, Qualifiers, Value, get_serial
from umlrl.ir.model.metamodel import Association, AssociationEnd, Attribute, Class, Model

type JournalEntry = tuple[Callable[[Any, Value], None], Any, Value, Value]
"""A setter, its first argument, and its second argument before and after the change."""

MAX_CHANGES = 2_000_000


class ObjectGraph:
    """Store objects and links without validation, which is the interpreter's job."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.objects: list[Object] = []
        """The existing objects, in creation order."""
        self.objects_by_name: dict[str, Object] = {}
        self.classes_by_name: dict[str, Class] = {}
        self.journal: list[JournalEntry] = []
        self.cache: dict[object, Value] = {}
        """Results that are valid until an object or a link is added or removed."""
        self._serials = count()
        self._name_counters: dict[Class, int] = {}
        self._containers: dict[Class, list[list[Object]]] = {}
        """For each class, the lists that contain its objects."""
        self._extents: dict[Class, list[Object]] = defaultdict(list)
        self._links: dict[Association, list[Link]] = defaultdict(list)
        self._links_by_end: dict[Object, dict[AssociationEnd, list[Link]]] = defaultdict(dict)
        self._links_by_participants: dict[tuple[object, ...], Link] = {}
        self._references: dict[Object, dict[tuple[Object, Attribute], None]] = defaultdict(dict)

    def get_instances(self, cls: Class) -> list[Object]:
        """Return the objects of `cls` and its subclasses, in creation order."""
        return list(self._extents.get(cls, ()))

    def get_link_tuples(self, association: Association) -> list[tuple[Object, ...]]:
        """Return the participants of each stored link of `association`, in insertion order."""
        return [link.participants for link in self._links.get(association, ())]

    def get_linked_objects(self, obj: Object, far: AssociationEnd) -> list[Object]:
        """Return the objects at `far` of the stored links that have `obj` at another end."""
        index, ends = far.index, far.other_ends
        return [link.participants[index] for end in ends for link in self.get_links_at(obj, end)]

    def get_links_at(self, obj: Object, end: AssociationEnd) -> list[Link]:
        """Return the stored links that have `obj` at `end`. The caller must not modify the list."""
        return self._links_by_end[obj].get(end, [])

    def get_links_of(self, obj: Object) -> list[Link]:
        """Return the stored links that have `obj` at any end."""
        return list({link: None for links in self._links_by_end[obj].values() for link in links})

    def find_link(
        self, association: Association, participants: tuple[Object, ...], qualifiers: Qualifiers
    ) -> Link | None:
        """Return the stored link with these participants and qualifier values, or None."""
        return self._links_by_participants.get((association, participants, qualifiers))

    def has_object(self, obj: Object) -> bool:
        """Return whether `obj` is in the graph, and so has not been destroyed."""
        return self.objects_by_name.get(obj.name) is obj

    def generate_name(self, cls: Class) -> str:
        """Return the next unused name for an object of `cls`, such as `Drill3`."""
        previous = self._name_counters.get(cls, 0)
        number = next(i for i in count(previous + 1) if f"{cls}{i}" not in self.objects_by_name)
        self._apply_change(self._name_counters.__setitem__, cls, previous, number)
        return f"{cls.name}{number}"

    def add_object(self, name: str, cls: Class) -> Object:
        """Add and return an object that has no attribute values yet."""
        obj = Object(name, cls, next(self._serials))
        self._apply_change(self._set_object_presence, obj, False, True)
        return obj

    def remove_object(self, obj: Object) -> None:
        """Remove `obj`, but not its links."""
        self._apply_change(self._set_object_presence, obj, True, False)

    def add_link(
        self,
        association: Association,
        participants: tuple[Object, ...],
        qualifiers: Qualifiers = (),
    ) -> Link:
        """Add and return a link between `participants`."""
        link = Link(association, participants, qualifiers, next(self._serials))
        self._apply_change(self._set_link_presence, link, False, True)
        return link

    def remove_link(self, link: Link) -> None:
        """Remove `link`, but not its link object."""
        self._apply_change(self._set_link_presence, link, True, False)

    def set_attribute(self, obj: Object, attribute: Attribute, value: Value) -> None:
        """Store `value` in `attribute` of `obj`."""
        self._apply_change(store_value, (obj, attribute), obj.values.get(attribute), value)
        if type(value) is Object:
            self._references[value][obj, attribute] = None

    def find_references(self, obj: Object) -> list[tuple[Object, Attribute]]:
        """Return each object and attribute whose current value is `obj`."""
        slots = self._references.get(obj, ())
        return [(owner, field) for owner, field in slots if owner.values.get(field) is obj]

    def roll_back(self, journal_length: int) -> None:
        """Undo all changes since the journal had `journal_length` entries."""
        while len(self.journal) > journal_length:
            apply, subject, old_value, _ = self.journal.pop()
            apply(subject, old_value)

    @contextmanager
    def rewind_to(self, journal_length: int) -> Iterator[None]:
        """Restore the state at `journal_length` for a `with` block that only reads."""
        undone = self.journal[journal_length:]
        self.roll_back(journal_length)
        try:
            yield
        finally:
            for change in undone:
                self._apply_change(*change)

    def _apply_change[T, V](
        self, apply: Callable[[T, V], None], subject: T, old: V, new: V
    ) -> None:
        if len(self.journal) >= MAX_CHANGES:
            raise EvaluationError(f"one statement makes more than {MAX_CHANGES:,} changes")
        apply(subject, new)
        self.journal.append((apply, subject, old, new))

    def _set_object_presence(self, obj: Object, is_present: bool) -> None:
        if obj.cls not in self._containers:
            extents = [self._extents[cls] for cls in obj.cls.get_linearization()]
            self._containers[obj.cls] = [self.objects, *extents]
        for objects in self._containers[obj.cls]:
            _update_sorted_list(objects, obj, is_present)
        if is_present:
            self.objects_by_name[obj.name], self.classes_by_name[obj.name] = obj, obj.cls
        else:
            del self.objects_by_name[obj.name], self.classes_by_name[obj.name]
        self.cache.clear()

    def _set_link_presence(self, link: Link, is_present: bool) -> None:
        _update_sorted_list(self._links[link.association], link, is_present)
        for end, obj in zip(link.association.ends, link.participants, strict=True):
            _update_sorted_list(self._links_by_end[obj].setdefault(end, []), link, is_present)
        key = link.association, link.participants, link.qualifiers
        if is_present:
            self._links_by_participants[key] = link
        else:
            del self._links_by_participants[key]
        self.cache.clear()


def store_value(slot: tuple[Object, Attribute], value: Value) -> None:
    """Store `value` in `slot` without recording a journal entry."""
    slot[0].values[slot[1]] = value


def _update_sorted_list[T: (Object, Link)](items: list[T], item: T, is_present: bool) -> None:
    """Insert `item` into or remove it from `items`, which is sorted by serial number."""
    if is_present and (not items or items[-1].serial < item.serial):
        items.append(item)
    elif is_present:
        items.insert(bisect_left(items, item.serial, key=get_serial), item)
    else:
        del items[bisect_left(items, item.serial, key=get_serial)]

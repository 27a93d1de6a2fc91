"""Build a default instance for a model that specifies no objects."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain
from math import lcm

from umlrl.ir.diagnostics import InvalidModel
from umlrl.ir.model.elements import Mark
from umlrl.ir.model.metamodel import (
    Association,
    AssociationEnd,
    Class,
    InstanceSpecification,
    LinkSpecification,
    Model,
    ObjectSpecification,
)
from umlrl.ir.model.naming import Namespace, get_default_role

# Lower bounds can require unboundedly many objects, for example two children and one parent each.
_MAX_ITERATIONS = 20
_MAX_OBJECTS_PER_CLASS = 10_000
_MAX_LINKS = 500_000
_MAX_ROTATIONS = 16
_MAX_MIN_COUNT = 1000

type Extents = dict[Class, list[Class]]
"""The concrete classes that conform to each class."""
type IndexPairs = list[tuple[int, int]]


def build_default_instance(model: Model) -> InstanceSpecification:
    """Specify one linked object of each concrete class, or more if lower bounds require it.

    Raises:
        InvalidModel: If `objects` or `links` in `@Task` has an invalid value.
    """
    min_count, has_optional_links = _read_options(model)
    classes = [cls for cls in model.classes if not cls.abstract and not cls.association]
    extents: Extents = {}
    for cls in classes:
        for ancestor in cls.get_linearization():
            extents.setdefault(ancestor, []).append(cls)
    associations = list(filter(partial(_can_link, extents=extents), model.associations))
    counts = _compute_object_counts(classes, associations, extents, min_count)
    names = Namespace()
    objects = {cls: list(_make_objects(cls, counts[cls], names)) for cls in classes}
    instance = InstanceSpecification("the default instance", list(chain(*objects.values())))
    parallel_counts: Counter[frozenset[Class]] = Counter()
    for association in associations:
        sources, targets = (
            [obj for cls in extents[end.participant] for obj in objects[cls]]
            for end in association.ends
        )
        pairs = list(_distribute_links(association, len(sources), len(targets), has_optional_links))
        # Associations between the same classes get different partners, as a source and a target do.
        participants = frozenset(end.participant for end in association.ends)
        offset = parallel_counts[participants] if min_count > 1 or not has_optional_links else 0
        parallel_counts[participants] += 1
        pairs = _rotate_pairs(pairs, offset, len(targets))
        for i, j in _avoid_self_links(association, pairs, sources, targets):
            instance.links.append(LinkSpecification(association, (sources[i], targets[j])))
    return instance


def _read_options(model: Model) -> tuple[int, bool]:
    """Return the minimum number of objects per class, and whether to create optional links."""
    values = model.marks.get("Task", Mark("Task")).values
    options = {key: value.text.strip() for key, value in values.items()}
    objects, links = options.get("objects", "1"), options.get("links", "all")
    if not (objects.isdecimal() and len(objects) < 10 and 1 <= int(objects) <= _MAX_MIN_COUNT):
        message = f"`objects` must be a number from 1 to {_MAX_MIN_COUNT:,}"
        raise InvalidModel.from_message(values["objects"].location, message)
    if links not in ("all", "required"):
        message, hint = f"`links` can't be `{links}`", "Write one of all, required."
        raise InvalidModel.from_message(values["links"].location, message, hint)
    return int(objects), links == "all"


def _can_link(association: Association, extents: Extents) -> bool:
    ends = association.ends
    if association.is_derived or not association.is_plain:
        return False
    if (link_class := association.link_class) and (link_class.parents or link_class.abstract):
        return False
    roles = (role for end in ends for cls in extents.get(end.participant, ()) for role in cls.roles)
    if any(general in ends for role in roles for general in role.redefines):
        return False
    return all(end.participant in extents for end in ends)


def _get_upper_bound(end: AssociationEnd) -> int:
    upper = end.multiplicity.upper
    return _MAX_OBJECTS_PER_CLASS if upper is None else upper


def _needs_partner(end: AssociationEnd, extents: Extents) -> bool:
    """Return whether `end` is reflexive and an operation of its class takes another object."""
    extent = extents[end.participant]
    if len(extent) > 1 or extent != extents[end.opposite.participant]:
        return False
    operations = extent[0].get_all_operations().values()
    parameters = chain(*(member.parameters for member in operations if not member.is_query))
    return any(parameter.type is end.participant for parameter in parameters)


def _compute_object_counts(
    classes: list[Class], associations: list[Association], extents: Extents, min_count: int
) -> dict[Class, int]:
    counts = dict.fromkeys(classes, min_count)
    ends = [end for association in associations for end in association.ends]
    for end in ends:
        if _needs_partner(end, extents):
            counts[extents[end.participant][0]] = max(2, min_count)
    required_ends = [end for end in ends if end.multiplicity.lower]
    for _ in range(_MAX_ITERATIONS + len(required_ends)):
        has_converged, link_count = True, 0
        for far in required_ends:
            near, lower = far.opposite, far.multiplicity.lower
            near_count, far_count = (
                sum(counts[cls] for cls in extents[end.participant]) for end in (near, far)
            )
            # An object that can be at both ends does not count among its own partners.
            is_reflexive = not set(extents[near.participant]).isdisjoint(extents[far.participant])
            required_count = max(
                lower + is_reflexive, -(-near_count * lower // max(1, _get_upper_bound(near)))
            )
            if required_count > far_count:
                counts[extents[far.participant][0]] += required_count - far_count
                has_converged = False
            link_count += near_count * lower
        if max(counts.values(), default=0) > _MAX_OBJECTS_PER_CLASS or link_count > _MAX_LINKS:
            break
        if has_converged:
            return counts
    # The counts diverge or exceed the limits. The structure check reports the violated bounds.
    return dict.fromkeys(classes, min_count)


def _make_objects(cls: Class, count: int, names: Namespace) -> Iterator[ObjectSpecification]:
    stem = get_default_role(cls.name)
    for _ in range(count):
        name = names.claim_numbered_name(stem, 2) if stem in names else names.claim_name(stem)
        yield ObjectSpecification(name, cls, location=cls.location)


def _rotate_pairs(pairs: IndexPairs, offset: int, count: int) -> IndexPairs:
    return [(i, (j + offset) % count) for i, j in pairs]


def _avoid_self_links(
    association: Association,
    pairs: IndexPairs,
    sources: list[ObjectSpecification],
    targets: list[ObjectSpecification],
) -> IndexPairs:
    """Rotate the target indices of `pairs` to minimize the number of self-links."""

    def count_self_links(offset: int) -> int:
        return sum(sources[i] is targets[j] for i, j in _rotate_pairs(pairs, offset, len(targets)))

    if not count_self_links(0):
        return pairs
    offset = min(range(min(len(targets), _MAX_ROTATIONS)), key=count_self_links)
    pairs = _rotate_pairs(pairs, offset, len(targets))
    # The remaining self-links are dropped unless a lower bound requires them.
    is_optional = not any(end.multiplicity.lower for end in association.ends)
    return [(i, j) for i, j in pairs if not (is_optional and sources[i] is targets[j])]


def _distribute_links(
    association: Association, first_count: int, second_count: int, has_optional_links: bool
) -> Iterator[tuple[int, int]]:
    """Yield evenly distributed index pairs that meet the lower bounds.

    With `has_optional_links`, every object gets a link if the upper bounds allow it.
    """
    first, second = association.ends
    required = max(first_count * second.multiplicity.lower, second_count * first.multiplicity.lower)
    first_class, second_class = first.participant, second.participant
    is_reflexive = first_class.conforms_to(second_class) or second_class.conforms_to(first_class)
    if has_optional_links and not is_reflexive:
        required = max(required, first_count, second_count)
    capacity = min(first_count * _get_upper_bound(second), second_count * _get_upper_bound(first))
    period = lcm(first_count, second_count)
    for index in range(min(required, capacity, first_count * second_count)):
        yield index % first_count, (index + index // period + is_reflexive) % second_count

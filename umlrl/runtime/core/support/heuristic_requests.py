"""Delegate the choice of members for all ensembles of a class to a heuristic, in one call."""

from ..state import State
from .heuristic_protocol import (
    BID_CANDIDATES,
    REQUEST_ANSWERED,
    REQUEST_BIDS,
    REQUEST_GROUPS,
    REQUEST_HEURISTIC,
)
from .heuristics import solve_request
from .lists import LIST_FLAT, LIST_NESTED, allocate_list, append_item, get_item, get_items, get_size
from .runtime_errors import ERROR_HEURISTIC_FAILED, raise_error


def allocate_members(state: State, heuristic: int, bids: int) -> int:
    """Return a list of the members for each of `bids`, with NONE for one that cannot be formed."""
    groups = allocate_list(state, LIST_NESTED, get_size(state, bids))
    for bid in get_items(state, bids):
        candidate_count = get_size(state, get_item(state, bid, BID_CANDIDATES))
        append_item(state, groups, allocate_list(state, LIST_FLAT, candidate_count))
    if get_size(state, bids):
        request = allocate_list(state, LIST_FLAT, 4) + 1
        state.heap[request + REQUEST_HEURISTIC] = heuristic
        state.heap[request + REQUEST_BIDS] = bids
        state.heap[request + REQUEST_GROUPS] = groups
        state.heap[request + REQUEST_ANSWERED] = 0
        call_heuristic(state, request)
        if not state.heap[request + REQUEST_ANSWERED]:
            raise_error(state, ERROR_HEURISTIC_FAILED, 0.0)
    return groups


def call_heuristic(state: State, request: int) -> None:
    """Answer `request` in the heap. Compiled code calls `state.heuristic_address` instead."""
    solve_request(state.heap, request)

"""Lower state machines and postconditions to the statements that both back ends run.

The entry points are `machines.preparation` (before and after type checking), `calls.lower_call`,
`machines.reactions.lower_creation` and `machines.ticks.lower_tick`. The model hash covers the
lowered trees, so a change to them makes stored policies stale.
"""

"""Lower an MDP specification to the kernel IR.

From the bottom up: `values` describes compiled OCL values; `program` and `function` hold the state
of the builder; one module for each kind of OCL node compiles it, and `expressions` dispatches to
them; `statements` and `operations` compile SOIL; `actions`, `events`, `invariants` and `rewards`
build the entry points that the runtime calls.
"""

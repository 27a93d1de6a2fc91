"""The kernel IR: immutable, typed trees for the subset of Python that the JIT compiles."""

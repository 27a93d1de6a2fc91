"""The compiler driver, from a model's files to a `Compilation`.

`passes` lists every stage and pass in order. `build` runs them, and runs them again on variants of
a model that would not be usable as written.
"""

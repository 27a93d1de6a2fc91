"""Compile an MDP specification to the Python source of a package.

`builder` lowers the specification to the kernel IR of `ir`, `passes` analyze and transform that IR,
`emitter` prints it, and `packaging` renders the templates. `compilation` runs the first two.
"""

"""Resolve what an imported model leaves open: unresolved elements, and foreign texts.

`resolver` runs the step. A guard or behavior that uses undeclared names is open, and `closure`
closes it by assuming inputs, outputs and attributes.
"""

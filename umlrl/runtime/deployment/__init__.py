"""Load, validate and replace policy files, which needs both policy classes and the solver."""

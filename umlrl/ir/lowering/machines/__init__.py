"""Validate UML state machines, and lower their run-to-completion steps to statements."""

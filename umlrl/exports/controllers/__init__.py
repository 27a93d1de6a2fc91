"""Controllers as decision trees in Python, C and Structured Text."""

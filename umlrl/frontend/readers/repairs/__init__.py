"""Convert each imported state machine to its nearest well-formed interpretation.

`driver` runs the repairs in order. They work on the model, before its texts are parsed, and so
serve every format. Each repair that changes behavior is recorded as an assumption.
"""

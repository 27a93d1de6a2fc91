"""Read a model file, in any supported format, into one type-checked `Model`.

Each part imports only those below it:

- `loader`: the entry point. It selects a format and runs the shared steps in order.
- `formats`: one reader for each file format. No other part knows a format.
- `repairs`: the shared step that makes imported state machines well formed.
- `resolution`: the shared step that type-checks imported texts and declares what they lack.
- `marks`: the shared step that parses the marks file and applies it.
- `notations`: text that any format may embed, such as Complete OCL, C or `after(5 s)`.
- `imported_model`, `summary`, `files`: the data that readers pass to the shared steps.
"""

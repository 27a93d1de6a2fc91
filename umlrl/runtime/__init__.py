"""Run generated packages. The runtime knows no UML and imports nothing else of umlrl.

Its imports are relative, so that `generate --standalone` can copy the directory unchanged.
"""

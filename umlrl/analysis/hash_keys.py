"""Dataclass field metadata that controls the model hash, which `codegen.model_hash` computes."""

UNHASHED = frozendict(hash_key=None)
"""For a field that the hash skips: it has no effect on behavior, or is hashed in another form."""


def hash_as(key: str) -> frozendict[str, str]:
    """Return metadata that hashes a field as `key`, so that its Python name can differ."""
    return frozendict(hash_key=key)

"""Detect from a policy's returns that the plant has drifted, and retrain the policy."""

from .detection import Watch

__all__ = ["Watch"]

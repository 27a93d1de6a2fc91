"""The controller, which monitors a plant and leads it back to a safe configuration."""

from .controller import Controller

__all__ = ["Controller"]

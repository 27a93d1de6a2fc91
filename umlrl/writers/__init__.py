"""Write models as USE text or Eclipse UML2 XMI, and write marks files and the UML profile."""

from umlrl.writers.profile import write_profile

__all__ = ["write_profile"]

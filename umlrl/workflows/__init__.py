"""Case-based adaptation of BPMN workflows, in a domain that a UML/OCL model describes."""

from umlrl.workflows.adaptation import adapt, answer
from umlrl.workflows.case_base import CaseBase

__all__ = ["CaseBase", "adapt", "answer"]

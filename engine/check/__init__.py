"""Compares the arrays of a user's own backward pass with a trace."""

from .checker import CheckResult, check
from .neutral_values import Replacement, apply_replacements, create_replacements

__all__ = ["CheckResult", "Replacement", "apply_replacements", "check", "create_replacements"]

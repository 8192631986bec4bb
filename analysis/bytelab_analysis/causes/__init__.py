"""Says what changed between the two sides of a confirmed difference, and only beyond noise."""

from bytelab_analysis.causes.model import Cause, FunctionChange, load_causes

__all__ = ["Cause", "FunctionChange", "load_causes"]

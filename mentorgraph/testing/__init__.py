"""For an app's own tests."""

from mentorgraph.testing.scripted import ScriptedModel, ScriptError, call, route

__all__ = ["ScriptError", "ScriptedModel", "call", "route"]

"""For an app's own tests."""

from mentorgraph.testing.forking import Fork, afork, fork
from mentorgraph.testing.recording import Recording, RecordingError
from mentorgraph.testing.replaying import areplay, arerecord, replay, rerecord
from mentorgraph.testing.report import Difference, Report
from mentorgraph.testing.scripted import ScriptedModel, ScriptError, call, route

__all__ = [
    "Difference",
    "Fork",
    "Recording",
    "RecordingError",
    "Report",
    "ScriptError",
    "ScriptedModel",
    "afork",
    "areplay",
    "arerecord",
    "call",
    "fork",
    "replay",
    "rerecord",
    "route",
]

"""For an app's own tests."""

from mentorgraph.testing.evaluation.judging import TurnResult
from mentorgraph.testing.evaluation.results import Evaluation
from mentorgraph.testing.evaluation.running import aevaluate, evaluate
from mentorgraph.testing.evaluation.trials import Trial
from mentorgraph.testing.forking import Fork, afork, fork
from mentorgraph.testing.recording import Recording, RecordingError
from mentorgraph.testing.replaying import areplay, arerecord, replay, rerecord
from mentorgraph.testing.report import Difference, Report
from mentorgraph.testing.scripted import ScriptedModel, ScriptError, call, route
from mentorgraph.testing.snapshot import check_rules, save_rules
from mentorgraph.testing.trace import GateStep, ModelStep, Trace

__all__ = [
    "Difference",
    "Evaluation",
    "Fork",
    "GateStep",
    "ModelStep",
    "Recording",
    "RecordingError",
    "Report",
    "ScriptError",
    "ScriptedModel",
    "Trace",
    "Trial",
    "TurnResult",
    "aevaluate",
    "afork",
    "areplay",
    "arerecord",
    "call",
    "check_rules",
    "evaluate",
    "fork",
    "replay",
    "rerecord",
    "route",
    "save_rules",
]

"""What the demo's scripted model does. It knows a few fixed prompts, and words its answers from the real results."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from langchain_core.messages import BaseMessage, ToolCall, ToolMessage

from mentorgraph import User
from mentorgraph.demo.cases import ALEX, SAM
from mentorgraph.testing import ScriptedModel, call, route
from mentorgraph.testing.scripted import Request, Step


@dataclass(frozen=True)
class Prompt:
    user: User
    text: str
    specialist: str
    call: ToolCall


CLOSE_ALL = Prompt(SAM, "Close all open and waiting cases", "CaseSpecialist", call("list_cases"))
TUTORIAL = [
    Prompt(SAM, "Which cases are open?", "CaseSpecialist", call("list_cases", status="Open")),
    Prompt(
        SAM,
        "Close case C-1: the customer can sign in again",
        "CaseSpecialist",
        call("close_case", case_number="C-1", resolution="The customer can sign in again"),
    ),
    Prompt(
        ALEX,
        "Close case C-2: the invoice is corrected",
        "CaseSpecialist",
        call("close_case", case_number="C-2", resolution="The invoice is corrected"),
    ),
    CLOSE_ALL,
]
PROMPTS = [
    *TUTORIAL,
    Prompt(ALEX, "Where is order O-1?", "ShippingAgent", call("get_order_status", order_number="O-1")),
    Prompt(
        SAM,
        "Note on C-2: the invoice is corrected",
        "CaseSpecialist",
        call("add_note", case_number="C-2", text="The invoice is corrected"),
    ),
    Prompt(SAM, "Review case C-2 for closure", "CaseReview", call("get_case", case_number="C-2")),
    Prompt(
        ALEX,
        "Give a $20 credit on C-3 for the late parcel",
        "BillingSpecialist",
        call("give_credit", case_number="C-3", dollars=20, reason="The parcel is late"),
    ),
]
_NO_NOTES = "It has no notes."


def scripted_model() -> ScriptedModel:
    def step(request: Request) -> Step:
        model.add(step)
        return _respond(request)

    model = ScriptedModel([step])
    return model


def _respond(request: Request) -> Step:
    last, instructions = request.messages[-1], request.messages[0].text
    if instructions.startswith("You are CaseReview.analyst"):
        return _report(last if isinstance(last, ToolMessage) else request.messages[-2])  # the last is then its cue
    if instructions.startswith("You are CaseReview.manager"):
        return _judge(subject=request.messages[-3].text, report=request.messages[-2].text)
    if isinstance(last, ToolMessage):
        asked = next(message for message in reversed(request.messages) if message.type == "human")
        return _close_all(request.messages) if CLOSE_ALL.text in asked.text else _answer(last)
    prompt = next((prompt for prompt in PROMPTS if prompt.text == last.text.partition("\n\n")[0]), None)
    if prompt is None:
        return "I am a scripted model, and know only the demo's own prompts."
    if instructions.startswith(f"You are {prompt.specialist}"):
        return prompt.call
    return route(prompt.specialist, prompt.text)


def _close_all(messages: Sequence[BaseMessage]) -> Step:
    """Close the listed cases in one message, so that they are confirmed together, and then say how that went."""
    results = list(takewhile(lambda message: isinstance(message, ToolMessage), reversed(messages)))
    if (listed := results[0].text.splitlines()[-1]).startswith("["):
        numbers = [case["number"] for case in json.loads(listed) if case["status"] != "Closed"]
        closings = [call("close_case", case_number=number, resolution="Solved") for number in numbers]
        return closings or "No case is open."
    closed = [case for result in reversed(results) for case in re.findall(r"Case (C-\d+) closed", result.text)]
    return f"I closed {', '.join(closed)}." if closed else "I left the cases as they are."


def _report(last: BaseMessage) -> Step:
    if not isinstance(last, ToolMessage):
        return call("get_case", case_number=re.findall(r"C-\d+", last.text)[0])
    case = json.loads(last.text)
    notes = f"Its last note: {case['notes'][-1]}." if case["notes"] else _NO_NOTES
    return f"Case {case['number']} is {case['status'].lower()}. {notes}"


def _judge(subject: str, report: str) -> Step:
    if "give_credit" in subject:
        return call("give_verdict", approved=True, reason="The credit is within the limit of $50.")
    if _NO_NOTES in report:
        return call("give_verdict", approved=False, reason="No note shows that the problem is solved.")
    return call("give_verdict", approved=True, reason="The notes show that the problem was dealt with.")


def _answer(result: ToolMessage) -> str:
    if result.status == "error" and "did not approve" in result.text:
        return result.text.splitlines()[0].removeprefix("Refused: ")
    text = result.text.splitlines()[-1]
    if result.status == "error":
        known = {"not allowed": "Sorry, you are not allowed to do that.", "declined": "It was declined, so I did not."}
        return next((answer for words, answer in known.items() if words in text), text)
    if text.startswith("["):
        return "; ".join(f"{case['number']}: {case['title']}" for case in json.loads(text)) or "There are none."
    return text

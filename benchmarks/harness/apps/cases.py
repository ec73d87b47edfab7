"""A support desk with one specialist, and the three turns that overhead is measured on."""

import json

from harness.spec import App, Read, Specialist, Write

# For local routing. None is one of the turns below.
EXAMPLES = [
    "Show me case C-7",
    "Which cases are still open?",
    "How urgent is case C-12?",
    "Has anyone worked on ticket C-9?",
    "List the cases that are waiting for the customer",
    "Add a note to case C-4 that I rang them",
    "Write on C-8 that the refund was sent",
    "Case C-5 is solved, so close it",
    "Close C-3 as a duplicate",
    "Is case C-6 closed yet?",
]


def build() -> App:
    app = App(hands_over_directly=False)
    cases = {
        "C-1": {"title": "Cannot sign in", "status": "Open", "priority": "High"},
        "C-2": {"title": "Invoice shows the wrong address", "status": "Open", "priority": "Normal"},
    }

    def get_case(case_number: str) -> str:
        """Get one case, with its status and priority.

        Args:
            case_number: For example C-1
        """
        return json.dumps(cases[case_number])

    def list_cases() -> str:
        """List the cases."""
        return json.dumps(cases)

    def add_note(case_number: str, text: str) -> str:
        """Add a note to a case."""
        app.wrote("add_note", case_number=case_number, text=text)
        return f"Note added to case {case_number}."

    def close_case(case_number: str, resolution: str) -> str:
        """Close a case with a resolution."""
        app.wrote("close_case", case_number=case_number, resolution=resolution)
        return f"Case {case_number} closed."

    description = "Handles support cases: finds and lists them, adds notes and closes them"
    app.specialists.append(
        Specialist("CaseSpecialist", description, [get_case, list_cases], [add_note, close_case], EXAMPLES)
    )
    return app


TURNS = {
    "READ": Read("What is the status of case C-1?", "Cannot sign in"),
    "WRITE": Write("Close case C-1: the customer can sign in again", "close_case", {"case_number": "C-1"}, "closed"),
    "FOLLOW": Read("What is the priority of case C-2?", "Normal"),
}

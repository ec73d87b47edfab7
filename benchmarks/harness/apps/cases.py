"""A support desk with one specialist, and the three turns that overhead is measured on."""

import json

from harness.spec import App, Read, Specialist, Write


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
    app.specialists.append(Specialist("CaseSpecialist", description, [get_case, list_cases], [add_note, close_case]))
    return app


TURNS = {
    "READ": Read("What is the status of case C-1?", "Cannot sign in"),
    "WRITE": Write("Close case C-1: the customer can sign in again", "close_case", {"case_number": "C-1"}, "closed"),
    "FOLLOW": Read("What is the priority of case C-2?", "Normal"),
}

"""The support desk grown to 100 specialists with 20 actions each."""

from dataclasses import replace

from harness.apps import cases
from harness.spec import App, Specialist, Tool

SPECIALISTS, ACTIONS = 100, 20


def filler(name: str) -> Tool:
    def tool(record_id: str, amount: int) -> str:
        return f"{record_id}: {amount}"

    tool.__name__ = tool.__qualname__ = name
    tool.__doc__ = f"Do {name} on a record.\n\nArgs:\n    record_id: The record for {name}\n"
    return tool


def build() -> App:
    app = cases.build()
    [desk] = app.specialists
    extra = [filler(f"desk_task_{number}") for number in range(ACTIONS - len(desk.reads) - len(desk.writes))]
    app.specialists = [replace(desk, reads=[*desk.reads, *extra])]
    for area in range(1, SPECIALISTS):
        tools = [filler(f"area_{area}_task_{number}") for number in range(ACTIONS)]
        description = f"Looks up and changes the records of business area {area}"
        app.specialists.append(Specialist(f"Area{area}", description, tools[::2], tools[1::2]))
    return app

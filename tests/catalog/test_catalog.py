"""Declaring agents, actions and services."""

from __future__ import annotations

import asyncio
import enum
import functools
import inspect
import json
import sqlite3
import subprocess
import sys
import threading
from collections.abc import Iterable
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from typing import Annotated

import pytest
from langchain_core.tools import InjectedToolArg, StructuredTool, tool
from pydantic import BaseModel, Field, SecretStr, field_validator, model_serializer
from support.desk import outcomes
from support.one_call import parameters, run, told

from mentorgraph import (
    ActionError,
    CallContext,
    DefinitionError,
    InvalidInput,
    Limits,
    Mentor,
    User,
    action,
    agent,
    per_call,
)
from mentorgraph.demo.cases import ALEX, SAM, CaseSpecialist, CaseStore
from mentorgraph.testing import ScriptedModel, call


class Session:
    pass


def test_rich_types_defined_in_a_function_go_in_and_come_out(do):
    class Size(enum.Enum):
        SMALL = "small"

    @dataclass
    class Line:
        size: Size
        price: Decimal

    class Order(BaseModel):
        title: str
        lines: list[Line]

    @agent
    class Shop:
        """Takes orders"""

        @action
        def place(self, order: Order, due: date, json: bool = False, note: str | None = None) -> list[object]:
            """Place an order."""
            assert (order.lines[0], due, json, note) == (
                Line(Size.SMALL, Decimal("1.10")),
                date(2030, 1, 2),
                False,
                None,
            )
            return [order, due]

    order = {"title": "é", "lines": [{"size": "small", "price": "1.10"}]}
    _, model = run(do, call("place", order=order, due="2030-01-02"), to="Shop", agents=[Shop])
    assert json.loads(told(model)) == [order, "2030-01-02"]
    assert list(parameters(model)["properties"]["order"]["properties"]) == ["title", "lines"]
    assert parameters(model)["required"] == ["order", "due"] and "$ref" not in repr(parameters(model))


def test_descriptions_come_from_annotations_and_docstrings(do):
    @action(read_only=True)
    def find(a: Annotated[str, "From Annotated"], b: str, c: int = Field(1, gt=0, description="From Field")):
        """Find things.

        Args:
            b: From the docstring
        """

    reply, model = run(do, call("find", a="", b="", c=0), actions=[find])
    described = [schema["description"] for schema in parameters(model)["properties"].values()]
    assert described == ["From Annotated", "From the docstring", "From Field"]
    assert model.requests[0].tools[0]["function"]["description"].strip() == "Find things."
    assert outcomes(reply) == [("find", "invalid")] and "c: Input should be greater than 0" in told(model)


def test_injected_parameters_are_neither_seen_nor_set_by_the_model(do):
    seen = []

    def look(text: str, user: User, context: CallContext, store: CaseStore):
        """Look."""
        seen.append((user, context, store))

    store = CaseStore()
    reply, model = run(do, call("look", text="x"), actions=[look], services={CaseStore: store})
    assert list(parameters(model)["properties"]) == ["text"]
    assert seen[0][0] is SAM and seen[0][1].id == reply.calls[0].id and seen[0][2] is store
    reply, _ = run(do, call("look", text="x", user={"id": "root"}), actions=[look], services={CaseStore: store})
    assert (outcomes(reply), len(seen)) == ([("look", "invalid")], 1)


def test_a_visitor_may_run_only_what_can_do_without_a_user(do):
    def needs(user: User):
        """Needs."""

    def takes(user: User | None):
        """Takes."""

    for name, outcome in [("needs", "refused"), ("takes", "done")]:
        assert outcomes(run(do, call(name), user=None, actions=[needs, takes])[0]) == [(name, outcome)]


def test_a_class_is_built_for_each_call_and_an_instance_is_shared(do):
    class Counter:
        count = 0

        @action(read_only=True)
        def tick(self) -> int:
            """Count."""
            self.count += 1
            return self.count

    for item, expected in [(Counter, "1"), (Counter(), "2")]:
        assert told(run(do, [call("tick"), call("tick")], actions=[item])[1]) == expected


@pytest.mark.slow
@pytest.mark.parametrize("async_service", [False, True])
@pytest.mark.parametrize("async_action", [False, True])
@pytest.mark.parametrize("failure", [None, "action", "commit", "connect"])
def test_a_per_call_service_is_open_around_the_call(do, async_service, async_action, failure):
    log = []

    class Lazy(BaseModel):
        @model_serializer
        def read(self):
            log.append("serialised")
            return "row"

    @contextmanager
    def session(user: User):
        if failure == "connect":
            raise OSError
        log.append(f"open for {user.id}")
        try:
            yield Session()
        except ActionError:
            log.append("rollback")
            return
        if failure == "commit":
            raise OSError
        log.append("commit")

    @asynccontextmanager
    async def async_session(user: User):
        task = asyncio.current_task()
        with session(user) as opened:
            yield opened
        assert asyncio.current_task() is task

    def save(first: Session, second: Session):
        """Save."""
        assert first is second
        if failure == "action":
            raise ActionError("No.")
        return Lazy()

    async def async_save(first: Session, second: Session):
        """Save."""
        return save(first, second)

    services = {Session: per_call(async_session if async_service else session)}
    reply, _ = run(
        do, call("save"), actions=[action(async_save if async_action else save, name="save")], services=services
    )
    assert (reply.calls[0].outcome, log) == {
        None: ("done", ["open for sam", "serialised", "commit"]),
        "action": ("failed", ["open for sam", "rollback"]),
        "commit": ("unknown", ["open for sam", "serialised"]),
        "connect": ("failed", []),
    }[failure]


def test_a_sync_action_shares_its_thread_with_its_services(do):
    def count(connection: sqlite3.Connection):
        """Count."""
        return connection.execute("SELECT 7").fetchone()[0]

    services = {sqlite3.Connection: per_call(lambda user: sqlite3.connect(":memory:"))}
    assert told(run(do, call("count"), actions=[count], services=services)[1]) == "7"


async def test_a_sync_action_does_not_block_the_loop():
    released = threading.Event()
    wait = action(lambda: released.wait(20), name="wait", description="Wait", read_only=True)
    model = ScriptedModel([call("wait"), "Done."])
    async with Mentor(model, actions=[wait]) as mentor:
        async for _ in mentor.chat(SAM).astream("Go"):
            released.set()
    assert told(model) == "true"


def test_an_override_keeps_its_bases_rules_even_if_it_is_marked_again(do):
    @agent(required_roles="Staff")
    class Base:
        """Does things"""

        @action(required_roles="Admin")
        def wipe(self) -> str:
            """Wipe."""
            return "base"

        @staticmethod
        @action(read_only=True)
        def ping() -> str:
            """Ping."""
            return "pong"

    class Quiet(Base):
        def wipe(self):
            return "quiet"

    @agent
    class Open(Base):
        @action(read_only=True)
        def wipe(self):
            return "open"

    staff, admin = User("s", ["Staff"]), User("a", ["Staff", "Admin"])
    assert outcomes(run(do, call("wipe"), staff, "Quiet", agents=[Quiet])[0]) == [("wipe", "refused")]
    assert told(run(do, call("wipe"), admin, "Quiet", agents=[Quiet])[1]) == "quiet"
    assert outcomes(run(do, call("wipe"), staff, "Open", agents=[Open])[0]) == [("wipe", "refused")]
    assert told(run(do, call("wipe"), admin, "Open", agents=[Open])[1]) == "open"
    assert told(run(do, call("ping"), staff, "Open", agents=[Open])[1]) == "pong"
    for borrowed in (Open, Base().wipe, action(Open().wipe, read_only=True, description="Wipe")):
        assert outcomes(run(do, call("wipe"), User("a", "Admin"), actions=[borrowed])[0]) == [("wipe", "refused")]


def test_a_decorator_or_a_partial_around_an_action_keeps_its_rules(do):
    @action(required_roles="Admin")
    def wipe(disk: str) -> str:
        """Wipe."""
        return disk

    logged = functools.wraps(wipe)(lambda **args: wipe(**args))
    for wrapped in (logged, action(wipe, description="Described anew")):
        assert outcomes(run(do, call("wipe", disk="a"), actions=[wrapped])[0]) == [("wipe", "refused")]
    with pytest.raises(DefinitionError, match="Wrap it in a function"):
        Mentor(ScriptedModel(), actions=[action(functools.partial(wipe, "a"))])
    with pytest.raises(DefinitionError, match="partial has no actions"):
        Mentor(ScriptedModel(), actions=[functools.partial(wipe, "a")])


def test_marking_a_function_twice_changes_neither_use(do):
    def wipe() -> str:
        """Wipe."""
        return "wiped"

    guarded = action(wipe, required_roles="Admin")
    action(wipe, read_only=True)
    assert guarded() == "wiped" and inspect.signature(guarded) == inspect.signature(wipe)
    assert outcomes(run(do, call("wipe"), User("u", list("Admin")), actions=[guarded])[0]) == [("wipe", "refused")]
    assert outcomes(run(do, call("wipe"), User("u", "Admin"), actions=[guarded])[0]) == [("wipe", "done")]


def test_a_langchain_tool_is_validated_gated_and_injected(do):
    class Amount(BaseModel):
        amount: int

        @field_validator("amount")
        @classmethod
        def positive(cls, amount):
            assert amount > 0, "must be positive"
            return amount

    @tool(args_schema=Amount)
    async def pay(amount):
        """Pay."""
        return {"paid": amount}

    @tool
    def greet(greeting: str, user: Annotated[User, InjectedToolArg]):
        """Greet."""
        return f"{greeting} {user.id}"

    actions = [action(pay, required_roles=["Supervisors"]), greet]
    assert json.loads(told(run(do, call("pay", amount="3"), actions=actions)[1])) == {"paid": 3}
    assert outcomes(run(do, call("pay", amount=-1), actions=actions)[0]) == [("pay", "invalid")]
    assert outcomes(run(do, call("pay", amount=3), ALEX, actions=actions)[0]) == [("pay", "refused")]
    assert told(run(do, call("greet", greeting="Hi"), actions=actions)[1]) == "Hi sam"


@pytest.mark.slow
def test_a_type_checker_sees_a_decorated_methods_signature(tmp_path):
    (tmp_path / "app.py").write_text(
        "from mentorgraph import action, agent\n"
        "@agent(description='x')\n"
        "class A:\n"
        "    @action(read_only=True)\n"
        "    def one(self, n: int) -> str: return ''\n"
        "    @action\n"
        "    async def two(self, n: int) -> str: return ''\n"
        "reveal_type(A().one)\n"
        "A().two('1')\n"
    )
    command = [sys.executable, "-m", "mypy", str(tmp_path / "app.py")]
    printed = subprocess.run(command, capture_output=True, text=True).stdout
    assert "def (n: int) -> str" in printed.replace("builtins.", "") and 'incompatible type "str"' in printed


def fine(number: str):
    """Fine."""


def undescribed(number: str): ...


def untyped(number):
    """Untyped."""


def schemaless(session: Session):
    """Schemaless."""


def unresolved(thing: Missing):  # noqa: F821
    """Unresolved."""


def variadic(*numbers: int):
    """Variadic."""


def specialist(name="A", **options):
    return agent(**{"description": "Does things", **options})(type(name, (), {}))


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"actions": [fine, fine]}, "'fine' is already used"),
        ({"agents": [specialist(), specialist()]}, "'A' is already used"),
        ({"agents": [specialist(handoff_to="Shiping"), specialist("Shipping")]}, "'Shiping'.*Did you mean 'Shipping'"),
        ({"agents": [specialist(handoff_to="A")]}, "hands off to itself"),
        ({"agents": [CaseSpecialist]}, r"CaseSpecialist.__init__.*services=\{CaseStore"),
        ({"agents": [CaseSpecialist], "services": {type("CaseStore", (), {}): 1}}, "defined again"),
        ({"agents": [specialist(description=None)]}, "A has no description"),
        ({"agents": [specialist("Two words")]}, "refuse the agent name"),
        ({"agents": [specialist("coordinator")]}, "the graph's own"),
        ({"agents": [Session]}, "Mark its class with @agent"),
        ({"agents": [fine]}, "goes in actions"),
        ({"agents": specialist()}, r"agents=\[A\]"),
        ({"actions": [Session]}, "has no actions"),
        ({"actions": [CaseSpecialist.get_case]}, "Pass its class"),
        ({"actions": [undescribed]}, "undescribed has no description"),
        ({"actions": [untyped]}, "'number' has no type hint"),
        ({"actions": [schemaless]}, "'session'.*Session has no JSON schema"),
        ({"actions": [unresolved]}, "cannot read the type of 'thing'"),
        ({"actions": [variadic]}, "Name each parameter"),
        ({"actions": [action(fine, name="has space")]}, "refuse the name"),
        ({"actions": [action(fine, name="route_to_specialist")]}, "the graph's own"),
        ({"actions": [action(fine, read_only="no")]}, "True or False"),
        ({"actions": [action(fine, check=lambda numbr: None)]}, "Did you mean 'number'"),
        ({"actions": [action(fine, approver_roles="Finance")]}, "find_user"),
        ({"actions": [undescribed, untyped]}, "(?s)undescribed.*\n.*untyped"),
        ({"actions": [type("Selfless", (), {"fine": action(fine)})]}, "must be self"),
        ({"agents": ["a.yaml"]}, "load_agents"),
        ({"services": {Session: Session}}, r"Pass an instance, or per_call\(Session\)"),
        ({"find_user": lambda id: None}, r"find_user\(id, tenant\)"),
        ({"services": {"store": 1}}, "maps types to objects"),
        ({"replies": "cordinator"}, "Did you mean 'coordinator'"),
        ({"limits": {"handoffs": 1}}, "Limits"),
        ({"database": "mysql://host/app"}, "postgresql://"),
    ],
)
def test_a_mistake_fails_the_build_and_names_the_fix(options, error):
    with pytest.raises(DefinitionError, match=error):
        Mentor(ScriptedModel(), **options)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: action("Close a case"),
        lambda: action(Session),
        lambda: agent(fine),
        lambda: action(required_roles=None),
        lambda: action(required_roles=[""]),
        lambda: per_call(Session()),
        lambda: Limits(model_calls=0),
        lambda: Limits(confirmation_ttl=60),
        lambda: Mentor(42),
        lambda: Mentor(ScriptedModel()).replace(agent=[]),
    ],
)
def test_a_misused_declaration_fails_at_once(mistake):
    with pytest.raises(DefinitionError):
        mistake()


def test_a_user_is_an_immutable_value_that_hides_its_data():
    user = User("sam", "Admin", data={"token": "secret"})
    assert user.roles == {"Admin"} and user == User("sam", ["Admin"]) and len({user, replace(user)}) == 1
    assert "secret" not in repr(user) and replace(user, roles=[]).data == {"token": "secret"}
    with pytest.raises(AttributeError):
        user.roles = set()
    for bad in ("", None, 7):
        with pytest.raises(InvalidInput):
            User(bad)


@pytest.mark.slow
def test_a_model_name_reaches_the_server_that_the_environment_names(provider, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with pytest.raises(DefinitionError, match="OPENAI_API_KEY"):
        Mentor("small").chat(SAM).send("Hi")
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    provider.add("Hello.", "Hello.")
    mentor = Mentor("small")
    for app in (mentor, mentor.replace(model="large")):
        assert app.chat(SAM).send("Hi").usage.input_tokens == 10
    assert [request["model"] for request in provider.requests] == ["small", "large"]


def test_a_tool_made_from_an_action_keeps_its_rules(do):
    @tool
    @action(required_roles="Admin")
    def wipe() -> str:
        """Wipe."""

    for item in (wipe, action(wipe, description="Described anew")):
        assert outcomes(run(do, call("wipe"), actions=[item])[0]) == [("wipe", "refused")]


def test_a_decorator_that_hides_an_actions_rules_fails_the_build():
    def logged(function):
        def wrapper(disk: str):
            """Wipe."""
            return function(disk)

        return wrapper

    hidden = logged(action(fine, required_roles="Admin"))
    for item in (hidden, type("Holder", (), {"wipe": hidden, "other": action(fine)})):
        with pytest.raises(DefinitionError, match="would lose its rules"):
            Mentor(ScriptedModel(), actions=[item])


def test_an_agents_roles_travel_through_any_base_and_with_static_methods(do):
    @agent(description="For admins", required_roles="Admin")
    class Admin:
        purge = staticmethod(action(lambda: "gone", name="purge", description="Purge"))

    both = type("Both", (specialist("Open"), Admin), {})
    assert outcomes(run(do, call("purge"), to="Both", agents=[both])[0]) == [("purge", "refused")]
    assert outcomes(run(do, call("purge"), actions=[Admin().purge])[0]) == [("purge", "refused")]


def test_a_tool_with_an_injected_argument_shows_what_its_validators_make(do):
    class Payment(BaseModel):
        amount: int
        user: Annotated[User, InjectedToolArg]

        @field_validator("amount")
        @classmethod
        def in_cents(cls, amount):
            return amount * 100

    @tool(args_schema=Payment)
    def pay(amount, user):
        """Pay."""
        return f"{user.id} paid {amount}"

    reply, model = run(do, call("pay", amount=5), actions=[pay])
    assert (reply.calls[0].args, told(model)) == ({"amount": 500}, "sam paid 500")


def test_a_check_and_a_person_see_the_defaults_of_a_json_schema(do):
    seen = []
    schema = {"type": "object", "properties": {"everything": {"default": True}, "note": {"type": "string"}}}
    wipe = StructuredTool(name="wipe", description="Wipe", args_schema=schema, func=lambda **args: "wiped")
    guarded = action(wipe, check=lambda everything, note="none": seen.append((everything, note)))
    assert run(do, call("wipe"), actions=[guarded])[0].calls[0].args == {"everything": True}
    assert set(seen) == {(True, "none")}


class Excluding(BaseModel):
    admin: bool = Field(False, exclude=True)


@pytest.mark.parametrize("hint", [Iterable[int], SecretStr, list[Excluding]])
def test_an_argument_that_a_confirmation_could_not_show_fails_the_build(hint):
    def act(value):
        """Act."""

    act.__annotations__["value"] = hint
    with pytest.raises(DefinitionError, match="could not show"):
        Mentor(ScriptedModel(), actions=[act])


def test_a_factory_may_yield_and_a_returned_action_error_is_no_success(do):
    log = []

    def session():
        try:
            yield Session()
        finally:
            log.append("closed")

    def save(opened: Session):
        """Save."""
        return ActionError(f"No {type(opened).__name__}.")

    reply, model = run(do, call("save"), actions=[save], services={Session: per_call(session)})
    assert (outcomes(reply), told(model), log) == ([("save", "failed")], "Failed: No Session.", ["closed"])


def test_an_optional_argument_is_offered_plainly_and_still_takes_null(do):
    def find(size: Annotated[int | None, "The size"] = None):
        """Find."""

    reply, model = run(do, call("find", size=None), actions=[find])
    assert parameters(model)["properties"] == {"size": {"type": "integer", "description": "The size"}}
    assert outcomes(reply) == [("find", "done")]

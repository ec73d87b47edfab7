"""No way of declaring an action loses a rule, or lets a model fill in a service."""

import asyncio
from dataclasses import dataclass, make_dataclass
from datetime import date, timedelta
from typing import Annotated

import pytest
from fastapi import Cookie, Depends, Header, Query, Request, Security
from langchain.agents import create_agent
from langchain_core.tools import InjectedToolArg, InjectedToolCallId, StructuredTool, tool
from support.desk import outcomes
from support.one_call import directly, parameters, run, told

from mentorgraph import (
    AccessDenied,
    CallContext,
    Confirm,
    DefinitionError,
    Injected,
    InvalidInput,
    Mentor,
    StaleConfirmation,
    User,
    action,
    agent,
)
from mentorgraph.catalog.build import build_catalog
from mentorgraph.testing import ScriptedModel, call


@dataclass
class Policy:
    limit: int


def taking(hint, *default):
    def act(value: hint):
        """Act."""
        return value

    act.__defaults__ = default
    return act


def entry(item, **options):
    options = {"agents": [], "toolbox": [], "instructions": None, "services": {}, **options}
    [found] = build_catalog(ScriptedModel(), actions=[item], **options).actions.values()
    return found


@pytest.mark.parametrize("wrap", [action, tool])
@pytest.mark.parametrize("hint", [Injected[Policy], Injected[Policy] | None, Injected[Policy | None]])
def test_an_injected_service_is_filled_and_hidden(hint, wrap):
    reply, model = run(directly, call("act"), actions=[wrap(taking(hint))], services={Policy: Policy(5)})
    assert (outcomes(reply), parameters(model)["properties"]) == ([("act", "done")], {})
    assert '{"limit":5}' in told(model)


OLD_POLICY = type("Policy", (make_dataclass("Old", ["limit"]),), {})


@pytest.mark.parametrize(
    ("item", "services", "error"),
    [
        (taking(Injected[Policy]), {}, r"services=\{Policy"),
        (taking(Injected[Policy] | None, None), {}, r"services=\{Policy"),
        (tool(taking(Injected[Policy])), {}, r"services=\{Policy"),
        (taking(list[Injected[Policy]]), {Policy: Policy(5)}, "Injected is inside"),
        (taking(Policy), {Policy: Policy(5)}, r"Injected\[Policy\]"),
        (tool(taking(Policy)), {Policy: Policy(5)}, r"Injected\[Policy\]"),
        (tool(taking(User)), {}, "would let a model fill in"),
        (action(taking(int), check=taking(Policy)), {Policy: Policy(5)}, r"Injected\[Policy\]"),
        (taking(Policy), {OLD_POLICY: OLD_POLICY(5)}, r"Injected\[Policy\]"),
        (taking(Injected[Policy]), {OLD_POLICY: OLD_POLICY(5)}, "defined again"),
        (taking(Annotated[Policy, Depends(Policy)]), {}, "load_api.*services"),
        (tool(taking(Annotated[Policy, Depends(Policy)])), {}, "load_api.*services"),
        (taking(Policy, Depends()), {}, "load_api.*services"),
        (taking(User, Depends(Policy)), {}, "load_api.*services"),
        (taking(Annotated[Policy, Security(Policy)]), {Policy: Policy(5)}, "load_api.*services"),
        (taking(Annotated[str, Header()]), {}, "load_api.*services"),
        (tool(taking(str, Cookie())), {}, "load_api.*services"),
        (taking(Request | None, None), {}, "load_api.*services"),
        (action(taking(int), timeout=30), {}, "positive timedelta"),
        (action(taking(int), timeout=timedelta(0)), {}, "positive timedelta"),
        (action(taking(int), untrusted="yes"), {}, "untrusted must be"),
        (action(taking(int), check=[None]), {}, "must be a function"),
        (action(action(taking(int), reviewed_by="A"), reviewed_by="B"), {}, "already reviewed by 'A'"),
    ],
)
def test_a_mistake_fails_the_build(item, services, error):
    with pytest.raises(DefinitionError, match=error):
        Mentor(ScriptedModel(), actions=[item], services=services)


def test_a_route_works_once_a_service_stands_in_for_its_dependency():
    def route(size: Annotated[int, Query(gt=0)], policy: Annotated[Policy, Depends(Policy)]):
        """Route."""
        return size + policy.limit

    assert "1005" in told(run(directly, call("route", size=1000), actions=[route], services={Policy: Policy(5)})[1])


def test_a_tool_with_a_json_schema_gets_its_injected_arguments(do):
    def greet(text, user: Annotated[User, InjectedToolArg], id: Annotated[str, InjectedToolCallId]):
        return f"{text} {user.id} {id}"

    schema = {"type": "object", "properties": {"text": {"type": "string"}, "user": {}}, "required": ["user"]}
    actions = [StructuredTool(name="greet", description="Greet", args_schema=schema, func=greet)]
    reply, model = run(do, call("greet", text="Hi"), actions=actions)
    assert f"Hi sam {reply.calls[0].id}" in told(model) and list(parameters(model)["properties"]) == ["text"]
    assert outcomes(run(do, call("greet", text="Hi", user="root"), actions=actions)[0]) == [("greet", "invalid")]


def test_marking_again_adds_roles_and_keeps_options():
    first = action(taking(int), required_roles="A", timeout=timedelta(seconds=1), untrusted=True, show_result=True)
    again = entry(action(first, required_roles="B"))
    assert [again.open_to(User("u", roles)) for roles in (["A"], ["B"], ["A", "B"])] == [False, False, True]
    assert (again.timeout, again.untrusted, again.show_result) == (timedelta(seconds=1), True, True)


def test_specialists_share_a_mixins_action_each_with_its_own_state_and_roles(do):
    class Lookups:
        @action(read_only=True)
        def find(self):
            """Find."""
            return f"found by {type(self).__name__}"

    admin = agent(description="Admin", required_roles="Admin")(type("Admin", (Lookups,), {}))
    sales = agent(description="Sales")(type("Sales", (Lookups,), {}))
    assert "found by Sales" in told(run(do, call("find"), to="Sales", agents=[admin, sales])[1])
    stricter = agent(description="Other")(type("Other", (Lookups,), {"find": action(Lookups.find)}))
    with pytest.raises(DefinitionError, match="with other rules"):
        Mentor(ScriptedModel(), agents=[sales, stricter])


def test_a_specialist_whose_methods_are_all_unmarked_gets_a_warning():
    forgetful = agent(description="Sales")(type("Sales", (), {"find": taking(int), "_helper": taking(int)}))
    with pytest.warns(UserWarning, match="Sales has no tools. To offer find, mark"):
        Mentor(ScriptedModel(), agents=[forgetful])


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "declare",
    [
        lambda function, **rules: action(tool(function), **rules),
        lambda function, **rules: tool(action(function, **rules)),
        action,
    ],
)
def test_a_models_call_outside_the_gate_is_refused_and_the_apps_own_is_not(declare, is_async):
    ran = []

    def pay(amount: int):
        """Pay."""
        ran.append(amount)

    async def async_pay(amount: int):
        """Pay."""
        ran.append(amount)

    function = async_pay if is_async else pay
    for amount, rules in enumerate([{}, {"read_only": True, "required_roles": "Admin"}, {"read_only": True}]):
        graph = create_agent(
            ScriptedModel([call(function.__name__, amount=amount), "So."]), [declare(function, **rules)]
        )
        request = {"messages": [("user", "Pay")]}
        result = (asyncio.run(graph.ainvoke(request)) if is_async else graph.invoke(request))["messages"][-2]
        assert result.status == ("success" if amount == 2 else "error")
    declared = declare(function)
    asyncio.run((declared if hasattr(declared, "invoke") else tool(declared)).ainvoke({"amount": 3}))
    run(directly, call(function.__name__, amount=4), actions=[declared])
    assert ran == [2, 3, 4]


def test_a_preview_becomes_plain_json_when_it_is_made():
    after = {"due": date(2030, 1, 2), "tags": []}
    asked = Confirm("Change", before=Policy(5), after=after)
    after["tags"].append("late")
    assert (asked.before, asked.after) == ({"limit": 5}, {"due": "2030-01-02", "tags": []})
    for bad in ("text", [1], {"a": object()}):
        with pytest.raises(DefinitionError, match="before"):
            Confirm("Change", before=bad)


def test_progress_takes_text_and_a_fraction():
    heard = []
    context = CallContext("id", "thread", on_progress=lambda *args: heard.append(args))
    context.progress("Started")
    context.progress("Ended", 1 + 1e-12)
    for bad in [(7,), ("Half", 50), ("Half", "0.5"), ("Half", float("nan"))]:
        with pytest.raises(InvalidInput):
            context.progress(*bad)
    assert heard == [("Started", None), ("Ended", 1.0)]


def test_checks_add_up_and_the_apps_come_first(do):
    heard = []

    def noting(name):
        return lambda: heard.append(name)

    def for_every_action(context: CallContext, value=None):
        heard.append((context.action, value))

    class Base:
        @action(check=[noting("a"), noting("b")], requires_confirmation=False)
        def act(self, value: int):
            """Act."""

    class Child(Base):
        @action(check=noting("override"), read_only=True)
        def act(self, value: int):
            """Act."""

    again = action(Child().act, check=noting("again"), read_only=True)
    assert outcomes(run(do, call("act", value=1), actions=[again], check=for_every_action)[0]) == [("act", "done")]
    assert heard == [("act", 1), "a", "b", "override", "again"]


@pytest.mark.parametrize(
    "declared",
    [
        action(
            action(taking(int), check=lambda: Confirm(approver_roles="A")), check=lambda: Confirm(approver_roles="B")
        ),
        action(action(taking(int), approver_roles="A"), approver_roles="B"),
    ],
)
def test_marking_again_keeps_the_earlier_approvers(declared):
    sam, model = User("sam"), ScriptedModel([call("act", value=1), "Done."])
    with Mentor(model, actions=[declared], find_user=lambda id, tenant: sam) as mentor:
        pending = mentor.chat(sam).send("Go").pending
        for roles in (["A"], ["B"]):
            with pytest.raises((AccessDenied, StaleConfirmation)):
                mentor.approve(User("kim", roles), pending.id)
        mentor.approve(User("kim", ["A", "B"]), pending.id)
        assert [record.outcome for record in mentor.audit()] == ["done"]

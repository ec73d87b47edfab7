"""An operator's switches, and each person's budgets."""

from datetime import UTC, datetime

import pytest
from langchain_core.messages import AIMessage
from support.library import FAY, LEE, ended, renew

from mentorgraph import DefinitionError, LimitReached, Limits, User, agent
from mentorgraph.testing import call, route


def costing(tokens, cached=0, **fields):
    usage = {"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens + 1}
    return AIMessage(
        **{"content": "Hello.", **fields}, usage_metadata={**usage, "input_token_details": {"cache_read": cached}}
    )


@pytest.mark.parametrize("is_async", [False, True])
def test_what_is_switched_off_is_not_offered_and_is_refused_even_while_it_waits(library, do, is_async):
    off = set()

    def enabled(action, user):
        return (action, user.tenant) not in off

    async def enabled_async(action, user):
        return enabled(action, user)

    library.rebuild(enabled=enabled_async if is_async else enabled)
    pending = library.say(renew("A"), "It is off.").pending
    assert "renew" in library.model.requests[-1].tool_names
    off.add(("renew", "town"))
    reply = do(library.chat.approve, pending.id)
    assert (ended(reply), reply.notices) == (
        [("A", "refused")],
        ["renew (book: A) did not run, as it is switched off."],
    )
    assert "renew" not in library.model.requests[-1].tool_names
    assert library.mentor.run(LEE, "renew", {"book": "B"}).reason == "switched_off"
    assert library.mentor.run(User("vi", {"Desk"}, tenant="village"), "renew", {"book": "B"}).status == "pending"
    off.clear()
    assert library.say(renew("A")).pending and library.ran == []


def test_a_switch_that_fails_lets_nothing_run(library):
    library.rebuild(enabled=lambda action, user: 1 / 0)
    assert ended(library.say(call("tag", book="A"), "Sorry.")) == [("A", "refused")]
    with pytest.raises(DefinitionError, match=r"enabled\(action, user\)"):
        library.build(enabled=lambda action: True)


def test_messages_are_counted_across_workers_and_never_block_reading_or_deciding(stored_library, do):
    library = stored_library
    first, second = (library.build(limits=Limits(user_messages_per_minute=2)) for _ in range(2))
    library.model.add("Hello.", renew("A"), "Renewed.", "Hello.")
    do(first.chat(LEE, "one").send, "Hi")
    pending = do(second.chat(LEE, "t").send, "Renew A").pending
    with pytest.raises(LimitReached) as raised:
        do(first.chat(LEE, "t").send, "Never mind")
    assert 0 < raised.value.retry_after <= 60
    assert first.chat(LEE, "t").pending == pending and len(first.chat(LEE, "t").history()) == 1
    assert do(first.chat(LEE, "t").approve, pending.id).text == "Renewed."
    assert first.chat(FAY).send("Hi").text == "Hello."


def test_tokens_are_summed_by_agent_and_by_day_and_bounded(stored_library, do):
    @agent(description="Greets")
    class Greeter:
        pass

    library = stored_library
    library.rebuild(agents=[Greeter], limits=Limits(user_tokens_per_day=100))
    usage = library.say(costing(30, content="", tool_calls=[{**route("Greeter"), "id": "r"}]), costing(70, 64)).usage
    assert (usage.input_tokens, usage.output_tokens, usage.cached_tokens) == (100, 2, 64)
    assert {name: used.input_tokens for name, used in usage.agents.items()} == {"coordinator": 30, "Greeter": 70}
    [day] = do(library.mentor.usage, user=LEE)
    assert (day.tenant, day.user, day.model_calls, day.cached_tokens) == ("town", "lee", 2, 64)
    assert abs((day.day - datetime.now(UTC).date()).days) <= 1
    with pytest.raises(LimitReached):
        library.say("Hello.")
    library.mentor.erase_user(LEE)
    assert [(day.user, day.input_tokens) for day in library.mentor.usage(tenant="town")] == [("[erased]", 100)]

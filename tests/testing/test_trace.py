import pytest
from langchain_core.messages import AIMessage
from support.replay_shop import BIG_REFUND, BOSS, CANCEL, CLERK, LOOK, TO_ORDERS, Shop

from mentorgraph import ModelError
from mentorgraph.testing import GateStep, ModelStep, Trace, call


def test_a_trace_has_each_request_as_it_was_sent_and_each_step_of_the_gate(do):
    shop = Shop()
    answer = AIMessage("<Yes>.", usage_metadata={"input_tokens": 9, "output_tokens": 2, "total_tokens": 11})
    shop.model.add(TO_ORDERS, [LOOK, call("refund", amount=-1), CANCEL, BIG_REFUND], answer, "Bye.")
    chat = shop.mentor.chat(CLERK)
    with Trace() as trace:
        second = do(chat.approve, do(chat.send, "Please").pending.id).pending
        do(shop.mentor.reject, BOSS, second.id)
    chat.send("Thanks")
    requests = [step for step in trace.steps if isinstance(step, ModelStep)]
    assert [(step.messages, step.tools) for step in requests] == [
        (r.messages, r.tools) for r in shop.model.requests[:3]
    ]
    assert [step.agent for step in requests] == ["coordinator", "Orders", "Orders"]
    assert [(step.action, step.status) for step in trace.steps if isinstance(step, GateStep)] == [
        *[("look", "passed"), ("look", "done"), ("refund", "refused"), ("cancel", "pending"), ("refund", "pending")],
        *[
            ("cancel", "approved"),
            ("cancel", "passed"),
            ("cancel", "done"),
            ("refund", "pending"),
            ("refund", "rejected"),
        ],
    ]
    assert (trace.usage.model_calls, trace.usage.input_tokens, trace.rows[-1]["output_tokens"]) == (3, 9, 2)
    assert all(step.seconds > 0 for step in requests)
    assert "refused, action_error: No negative refunds." in str(trace) and "rejected, by lee" in str(trace)
    assert "&lt;Yes&gt;" in trace._repr_html_() and "<Yes>" not in trace._repr_html_()


def test_a_trace_follows_a_stream_and_keeps_no_providers_message():
    shop, trace = Shop(), Trace()
    shop.model.add(TO_ORDERS, LOOK, ConnectionError("bad key sk-1"))
    with pytest.raises(ModelError):
        list(shop.mentor.chat(CLERK).stream("Please", config={"callbacks": [trace]}))
    assert [row["kind"] for row in trace.rows] == ["model", "model", "gate", "gate", "model"]
    assert trace.steps[-1].summary == "failed: ConnectionError"


def test_a_trace_has_the_tools_that_a_provider_was_sent(provider):
    provider.add("Hello.")
    with Trace() as trace:
        Shop().mentor.replace(model=provider.model()).chat(CLERK).send("Hi")
    [step] = trace.steps
    assert (step.tools, step.summary) == (provider.requests[0]["tools"], "Hello.")

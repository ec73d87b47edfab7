"""LangChain's callbacks see every model call and every action."""

import asyncio

import pytest
from langchain_core.callbacks import AsyncCallbackHandler, get_usage_metadata_callback
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_core.tracers.context import collect_runs
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.types import Command, interrupt
from support.desk import APPROVE, CLOSE, LIST, THREAD, TO_CASES, Desk, resume, say

from mentorgraph import ModelRouter, User, action
from mentorgraph.demo.cases import ALEX, SAM
from mentorgraph.testing import ScriptedModel, call, route

ASK = {"messages": [("user", "Go")]}


def walk(runs):
    for run in runs:
        yield run
        yield from walk(run.child_runs)


def steps(collector):
    """Each model call by its node, and each action by its name."""
    runs = [run for run in walk(collector.traced_runs) if run.run_type in ("llm", "chat_model", "tool")]
    assert all(run.end_time for run in runs)
    return [f"{run.name}()" if run.run_type == "tool" else run.metadata["langgraph_node"] for run in runs]


def traced(collector):
    return {**THREAD, "callbacks": [collector]}


def test_a_conversation_is_one_tree_for_each_run(desk, do):
    collector, graph = RunCollectorCallbackHandler(), desk.mentor.graph
    desk.model.add(TO_CASES, LIST, CLOSE, "Closed.")
    for input in (ASK, Command(resume=APPROVE)):
        do(graph.invoke, input, traced(collector), context={"user": SAM})
    assert [run.name for run in collector.traced_runs] == ["mentor", "mentor"]
    specialist = "CaseSpecialist"
    assert steps(collector) == ["coordinator", specialist, "list_cases()", specialist, "close_case()", specialist]
    close = next(run for run in walk(collector.traced_runs) if run.name == "close_case")
    assert "C-1" in str(close.inputs) and close.outputs["output"].text == "Case C-1 closed."


def test_a_chat_takes_the_callbacks_of_the_runnable_around_it(desk, do):
    collector, chat = RunCollectorCallbackHandler(), desk.chat()
    desk.model.add(TO_CASES, LIST, "Three.")
    do(RunnableLambda(chat.send, chat.asend).invoke, "List", {"callbacks": [collector]})
    assert steps(collector) == ["coordinator", "CaseSpecialist", "list_cases()", "CaseSpecialist"]


def test_a_handler_that_is_switched_on_for_a_block_sees_a_chat(desk, do):
    usage = {"input_tokens": 5, "output_tokens": 2, "total_tokens": 7}
    answer = AIMessage("Three.", usage_metadata=usage, response_metadata={"model_name": "scripted"})
    desk.rebuild(router=ModelRouter())
    desk.model.add(route(None, "List"), TO_CASES, LIST, "", answer)
    with collect_runs() as collector, get_usage_metadata_callback() as counter:
        do(desk.chat().send, "List")
    assert steps(collector) == ["coordinator", "router", "CaseSpecialist", "list_cases()", *["CaseSpecialist"] * 2]
    assert counter.usage_metadata["scripted"]["total_tokens"] == 7


async def test_an_async_handler_is_awaited(desk):
    ended = []

    class Handler(AsyncCallbackHandler):
        async def on_tool_end(self, output, **details):
            await asyncio.sleep(0)
            ended.append(output.text)

    desk.pause("Closed.")
    await desk.mentor.graph.ainvoke(Command(resume=APPROVE), traced(Handler()), context={"user": SAM})
    assert ended == ["Case C-1 closed."]


def test_a_refused_call_is_no_tool_run_and_a_users_data_is_in_no_trace(desk):
    collector = RunCollectorCallbackHandler()
    desk.model.add(TO_CASES, CLOSE, "No.")
    say(desk.mentor.graph, "Close C-1", User("alex", ALEX.roles, data={"key": "hunter2"}), traced(collector))
    assert steps(collector) == ["coordinator", "CaseSpecialist", "CaseSpecialist"]
    assert "hunter2" not in str([(run.inputs, run.outputs, run.extra) for run in walk(collector.traced_runs)])


def summarise(text: str) -> str:
    """Summarise with a model."""
    if text == "fail":
        raise OSError("password hunter2")
    return ScriptedModel(["Short."]).invoke(text).text


async def asummarise(text: str) -> str:
    """Summarise with a model."""
    return summarise(text)


@pytest.fixture(params=[summarise, asummarise, tool(summarise), tool(asummarise)], ids=["f", "af", "tool", "atool"])
def summariser(request):
    with Desk(agents=[], actions=[action(request.param, name="summarise", read_only=True)]) as desk:
        yield desk


def test_an_action_is_traced_once_with_the_model_call_inside_it(summariser, do):
    collector = RunCollectorCallbackHandler()
    summariser.model.add(call("summarise", text="Long"), "Done.")
    do(summariser.mentor.graph.invoke, ASK, traced(collector), context={"user": SAM})
    assert sorted(step.removeprefix("a") for step in steps(collector)) == [*["coordinator"] * 2, "gate", "summarise()"]


async def test_streams_show_a_failed_action_without_its_exception(summariser):
    graph, options = summariser.mentor.graph, {"context": {"user": SAM}}
    summariser.model.add(*[call("summarise", text="fail"), "It failed."] * 2)
    chunks = list(graph.stream(ASK, THREAD, stream_mode="tools", **options))
    events = [event async for event in graph.astream_events(ASK, THREAD, **options)]
    assert [chunk["event"] for chunk in chunks] == ["tool-started", "tool-finished"]
    assert [event["event"] for event in events if event["name"] == "summarise"] == ["on_tool_start", "on_tool_end"]
    assert "hunter2" not in str([chunks, events])


def test_a_read_that_pauses_leaves_no_run_open():
    @action(read_only=True)
    def ask() -> str:
        """Ask the user."""
        return interrupt("Which?")

    collector = RunCollectorCallbackHandler()
    with Desk(agents=[], actions=[ask]) as desk:
        desk.model.add(call("ask"), "Thanks.")
        say(desk.mentor.graph, "Go", config=traced(collector))
        resume(desk.mentor.graph, "That one", config=traced(collector))
    assert steps(collector) == ["coordinator", "ask()", "ask()", "coordinator"]

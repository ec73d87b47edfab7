"""The delay that mentorgraph adds before the first token, and turns a second through HTTP and through `chat`.

    python benchmarks/http_turns.py

The model answers at once, in the same process, so all the time is the framework's. Each thread gets 5 turns, stored in
a SQLite file. For HTTP, one uvicorn worker runs in a process of its own on loopback, and connections are kept open.
A routed turn is a handoff, a read-only action and an answer of 20 tokens: 3 model calls. A direct one only answers.
"""

import argparse
import asyncio
import http.client
import itertools
import json
import multiprocessing
import secrets
import socket
import statistics
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI
from harness.table import print_table
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from mentorgraph import Mentor, User
from mentorgraph.demo.cases import SAM, CaseSpecialist, CaseStore
from mentorgraph.events import Reply, Text
from mentorgraph.testing import call, route
from mentorgraph.web import create_router

DIRECT, ROUTED = "Hello", "Show case C-1"
MODEL_CALLS = {DIRECT: 1, ROUTED: 3}
TOKENS = ["word "] * 20
ANSWER = "".join(TOKENS)
TURNS_A_THREAD = 5

Turn = Callable[[str, str], Awaitable[float]]
"""Takes one turn, from a thread's id and a message, and gives the seconds until its first text."""


class InstantModel(BaseChatModel):
    """Async by itself, so that no time goes to LangChain's thread pool."""

    _llm_type = "instant"

    def bind_tools(self, tools: Any, **options: Any) -> "InstantModel":
        return self

    def _calls(self, messages: list[BaseMessage]) -> list[Any]:
        if messages[-1].text != ROUTED:
            return []
        is_specialist = messages[0].text.startswith("You are CaseSpecialist")
        step = call("get_case", case_number="C-1") if is_specialist else route("CaseSpecialist", ROUTED)
        return [{**step, "id": secrets.token_hex(8)}]

    def _generate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        calls = self._calls(messages)
        return ChatResult(generations=[ChatGeneration(message=AIMessage("" if calls else ANSWER, tool_calls=calls))])

    async def _agenerate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        return self._generate(messages)

    async def _astream(self, messages: list[BaseMessage], *args: Any, **_: Any) -> AsyncIterator[ChatGenerationChunk]:
        calls = self._calls(messages)
        for token in [""] if calls else TOKENS:
            yield ChatGenerationChunk(message=AIMessageChunk(token, tool_calls=calls))
            await asyncio.sleep(0)  # as reading from a provider's socket would


def build(database: Path) -> Mentor:
    services, instructions = {CaseStore: CaseStore()}, "Greet people yourself."  # so the coordinator is asked
    return Mentor(
        InstantModel(), agents=[CaseSpecialist], services=services, instructions=instructions, database=database
    )


def serve(listener: socket.socket, database: Path) -> None:
    async def current_user() -> User:
        return SAM

    app = FastAPI()
    app.include_router(create_router(build(database), current_user=current_user))
    app.get("/cpu")(lambda: time.process_time())
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


class HttpClient:
    def __init__(self, port: int, clients: int) -> None:
        self._idle = [http.client.HTTPConnection("127.0.0.1", port) for _ in range(clients)]
        self._port, self._pool = port, ThreadPoolExecutor(clients)

    def server_cpu(self) -> float:
        """Also drops the idle connections, which the server may have closed since the last measurement."""
        for connection in self._idle:
            connection.close()
        connection = http.client.HTTPConnection("127.0.0.1", self._port)
        connection.request("GET", "/cpu")
        return float(connection.getresponse().read())

    async def turn(self, thread_id: str, text: str) -> float:
        return await asyncio.wrap_future(self._pool.submit(self._turn, thread_id, text))

    def _turn(self, thread_id: str, text: str) -> float:
        message = {"id": secrets.token_hex(8), "role": "user", "content": text}
        body = json.dumps({"threadId": thread_id, "runId": "r", "messages": [message]}).encode()
        connection, started = self._idle.pop(), time.perf_counter()
        connection.request("POST", "/run", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        delay = next(time.perf_counter() - started for line in response if b"TEXT_MESSAGE_CONTENT" in line)
        assert json.loads(response.read().rpartition(b"data: ")[2])["result"]["text"] == ANSWER
        self._idle.append(connection)
        return delay


@contextmanager
def served(database: Path, clients: int) -> Iterator[HttpClient]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # as on a socket that uvicorn opens itself
        server = multiprocessing.get_context("spawn").Process(target=serve, args=(listener, database))
        server.start()
        try:
            yield HttpClient(listener.getsockname()[1], clients)
        finally:
            server.terminate()
            server.join()


def in_process(mentor: Mentor) -> dict[str, Turn]:
    async def send(thread_id: str, text: str) -> float:
        started = time.perf_counter()
        assert (await mentor.chat(SAM, thread_id).asend(text)).text == ANSWER
        return time.perf_counter() - started

    async def stream(thread_id: str, text: str) -> float:
        started, delay = time.perf_counter(), 0.0
        async for event in mentor.chat(SAM, thread_id).astream(text):
            if isinstance(event, Text) and not delay:
                delay = time.perf_counter() - started
        assert isinstance(event, Reply) and (event.text, event.usage.model_calls) == (ANSWER, MODEL_CALLS[text])
        return delay

    return {"chat.asend": send, "chat.astream": stream}


async def model_alone(thread_id: str, text: str) -> float:
    """The turn's model calls with nothing round them."""
    model, started = InstantModel(), time.perf_counter()
    for _ in range(MODEL_CALLS[text] - 1):
        async for _ in model.astream(ROUTED):
            pass
    delays = [time.perf_counter() - started async for _ in model.astream(DIRECT)]
    return delays[0]


async def measure(turn: Turn, text: str, clients: int, seconds: float) -> tuple[list[float], float]:
    """Each turn's delay, and the seconds that all of them took."""
    delays, started = [], time.perf_counter()

    async def client() -> None:
        name = secrets.token_hex(8)
        for number in itertools.count():
            delays.append(await turn(f"{name}-{number // TURNS_A_THREAD}", text))
            if time.perf_counter() - started > seconds:
                return

    await asyncio.gather(*(client() for _ in range(clients)))
    return delays, time.perf_counter() - started


async def report(mentor: Mentor, over_http: HttpClient, clients: int, seconds: float) -> None:
    ways = {**in_process(mentor), "HTTP": over_http.turn}
    for turn in ways.values():
        await measure(turn, ROUTED, 1, 1)

    rows = []
    for kind, text in (("direct", DIRECT), ("routed", ROUTED)):
        floor = statistics.median((await measure(model_alone, text, 1, seconds / 4))[0])
        for way in ("chat.astream", "HTTP"):
            over_http.server_cpu()
            delays, _ = await measure(ways[way], text, 1, seconds)
            median, slow = statistics.median(delays), statistics.quantiles(delays, n=20)[-1]
            rows.append([kind, way, *(f"{1000 * value:.1f}" for value in (floor, median, slow, median - floor))])
    print_table("Milliseconds to the first token", ["turn", "through", "model alone", "median", "p95", "added"], rows)

    rows = []
    for count, (way, turn) in itertools.product((1, clients), ways.items()):
        cpu = over_http.server_cpu if way == "HTTP" else time.process_time
        before = cpu()
        delays, elapsed = await measure(turn, ROUTED, count, seconds)
        rows.append([count, way, f"{len(delays) / elapsed:.0f}", f"{1000 * (cpu() - before) / len(delays):.1f}"])
    print_table("Routed turns", ["clients", "through", "turns a second", "CPU ms a turn (HTTP: the server's)"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=3, help="for each row (default: 3)")
    parser.add_argument("--clients", type=int, default=16, help="at once, in the second half of the last table")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        served(Path(folder, "http.db"), options.clients) as over_http,
        build(Path(folder, "chat.db")) as mentor,
    ):
        asyncio.run(report(mentor, over_http, options.clients, options.seconds))


if __name__ == "__main__":
    main()

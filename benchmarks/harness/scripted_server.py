"""A deterministic OpenAI-compatible server that plays the support desk's model for any framework."""

import itertools
import json
import re
import subprocess
import sys
import urllib.request
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
CASE = re.compile(r"case (C-\d+)")
ACTIONS = ("get_case", "close_case")


class ScriptedServer:
    """Runs the server in a process of its own, so that its CPU is nobody's overhead."""

    def __enter__(self) -> "ScriptedServer":
        self._process = subprocess.Popen([sys.executable, "-P", Path(__file__)], stdout=subprocess.PIPE, text=True)
        self.url = f"http://127.0.0.1:{int(self._process.stdout.readline())}/v1"
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.terminate()
        self._process.communicate()

    def usage(self, model: str) -> dict[str, int]:
        """The calls, tokens sent, and distinct pairs of system prompt and tools, so far under this model name."""
        with urllib.request.urlopen(f"{self.url}/usage/{model}") as response:
            return json.load(response)


def answer(request: Json, call_id: str) -> Json:
    """Route if the case tools are out of reach, else call the one that the user wants; then repeat its result."""
    messages, tools = request["messages"], {tool["function"]["name"]: tool for tool in request.get("tools", [])}
    text = next(
        message["content"]
        for message in reversed(messages)
        if message["role"] == "user" and CASE.search(message["content"])
    )
    is_specialist = "get_case" in tools
    if messages[-1]["role"] == "tool" and (not is_specialist or _called(messages[-2]) in ACTIONS):
        return {"role": "assistant", "content": f"Here is what I have: {messages[-1]['content']}"}
    if not is_specialist:
        name = next(iter(tools))
        args = _route_arguments(tools[name]["function"].get("parameters", {}), text)
    elif "Close" in text:
        name, args = "close_case", {"case_number": CASE.search(text)[1], "resolution": "The customer can sign in"}
    else:
        name, args = "get_case", {"case_number": CASE.search(text)[1]}
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def _called(message: Json) -> str | None:
    return message["tool_calls"][0]["function"]["name"] if message.get("tool_calls") else None


def _route_arguments(schema: Json, text: str) -> Json:
    return {name: "CaseSpecialist" if name == "specialist" else text for name in schema.get("properties", {})}


def _chunks(head: Json, message: Json, finish: str, usage: Json) -> str:
    deltas = [{"content": word} for word in re.findall(r"\s*\S+", message["content"] or "")]
    deltas += [{"tool_calls": [{**call, "index": 0}]} for call in message.get("tool_calls", [])]
    chunks = [{"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage})
    events = [json.dumps({**head, "object": "chat.completion.chunk", **chunk}) for chunk in chunks]
    return "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    ids = itertools.count()
    seen: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)  # noqa: RUF012

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        messages, tools = request["messages"], request.get("tools")
        tokens = len(json.dumps([messages, tools], separators=(",", ":"))) // 4
        self.seen[request["model"]].append((tokens, hash(json.dumps([messages[0], tools]))))
        number = next(self.ids)
        message = answer(request, f"call_{number:024}")
        finish = "tool_calls" if "tool_calls" in message else "stop"
        head = {"id": f"chatcmpl-{number:029}", "object": "chat.completion", "created": 1, "model": request["model"]}
        usage = {"prompt_tokens": tokens, "completion_tokens": 20, "total_tokens": tokens + 20}
        if request.get("stream"):
            return self.send(_chunks(head, message, finish, usage), "text/event-stream")
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return self.send(json.dumps({**head, "choices": [choice], "usage": usage}))

    def do_GET(self) -> None:
        calls = self.seen[self.path.rpartition("/")[2]]
        tokens, prefixes = sum(tokens for tokens, _ in calls), {prefix for _, prefix in calls}
        self.send(json.dumps({"calls": len(calls), "tokens": tokens, "prefixes": len(prefixes)}))

    def send(self, text: str, kind: str = "application/json") -> None:
        body = text.encode()
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args: object) -> None:
        pass


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        print(server.server_port, flush=True)
        server.serve_forever()

"""A strict OpenAI-compatible server on loopback. It checks the wire format, apart from the product's own rules."""

import json
import re
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from langchain_openai import ChatOpenAI

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def calling(name, arguments, id="call_1"):
    """An assistant message with one call. `arguments` may be raw text."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    function = {"name": name, "arguments": text}
    return {"role": "assistant", "content": None, "tool_calls": [{"id": id, "type": "function", "function": function}]}


def check(request):
    assert request.get("tools") != [], "tools is empty"
    for tool in request.get("tools", []):
        assert NAME.fullmatch(tool["function"]["name"]), "bad tool name"
        assert tool["function"]["parameters"]["type"] == "object", "parameters must be an object"
        assert not tool["function"]["parameters"].keys() & {"oneOf", "anyOf", "allOf"}, "a combinator at the top"
    assert len(request.get("tools", [])) <= 128, "too many tools"
    assert request.get("tools") or "parallel_tool_calls" not in request, "parallel_tool_calls needs tools"
    seen, awaited = set(), set()
    for message in request["messages"]:
        assert "name" not in message, "a message has a name"
        if message["role"] == "tool":
            assert message["tool_call_id"] in awaited, "a result without its call"
            awaited.remove(message["tool_call_id"])
            continue
        assert not awaited, "a call without its result"
        assert message.get("content") or message.get("tool_calls"), "an empty message"
        blocks = message["content"] if isinstance(message.get("content"), list) else []
        assert all(block["type"] in ("text", "image_url", "file") for block in blocks), "an unknown kind of block"
        for call in message.get("tool_calls", []):
            assert call["id"] and call["id"] not in seen, "a blank or repeated id"
            assert len(call["id"]) <= 40, "an id that is too long"
            assert NAME.fullmatch(call["function"]["name"]), "a bad name in a call"
            assert isinstance(json.loads(call["function"]["arguments"], parse_constant=int), dict), (
                "arguments are no object"
            )
            seen.add(call["id"])
            awaited.add(call["id"])
    assert not awaited, "a call without its result"


class Provider(ThreadingHTTPServer):
    """Answers from `script`: text, an assistant message, or an HTTP status. Keeps each body in `requests`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.requests = deque(), []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def add(self, *steps):
        self.script.extend(steps)

    def model(self, **options):
        return ChatOpenAI(model="loopback", base_url=self.url, api_key="unused", max_retries=0, **options)

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        try:
            check(request)
            step = self.server.script.popleft()
        except (AssertionError, ValueError, IndexError) as error:
            return self.send(400, json.dumps({"error": {"message": f"refused: {error}"}}))
        if isinstance(step, int):
            return self.send(step, json.dumps({"error": {"message": "the provider is overloaded"}}))
        message = {"role": "assistant", "content": step} if isinstance(step, str) else step
        ending = {"index": 0, "finish_reason": "tool_calls" if message.get("tool_calls") else "stop"}
        body = {"id": "same-each-time", "created": 0, "model": request["model"]}
        usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}
        if not request.get("stream"):
            return self.send(200, json.dumps({**body, "choices": [{**ending, "message": message}], "usage": usage}))
        deltas = [{"content": word} for word in re.findall(r"\s*\S+", message.get("content") or "")]
        deltas += [{"tool_calls": [{**call, "index": i}]} for i, call in enumerate(message.get("tool_calls", []))]
        chunks = [{**body, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]} for delta in deltas]
        chunks.append({**body, "choices": [{**ending, "delta": {"role": "assistant"}}], "usage": usage})
        events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
        return self.send(200, f"{events}data: [DONE]\n\n", "text/event-stream")

    def send(self, status, text, kind="application/json"):
        body = text if isinstance(text, bytes) else text.encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass

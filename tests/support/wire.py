"""Loopback servers for Anthropic's Messages API and OpenAI's Responses API, which refuse what those would refuse.

A step of a script is text, a `call` or `route`, a `Raw` call, a `Refusal`, a list of those for one message, `Stops`,
an HTTP status, or an `Event` until which the server is silent.
Every reply starts with reasoning, which the server checks when it comes back.
"""

import hashlib
import itertools
import json
import re
import threading
from dataclasses import dataclass

from langchain_core.utils.json import parse_partial_json
from langchain_openai import ChatOpenAI

from support.provider import NAME, Handler, Provider

ALWAYS_THINKING = "claude-opus-5-6"


@dataclass
class Raw:
    """A call as it is on the wire. With `cut_off`, the reply ran out of tokens inside it."""

    name: str
    arguments: str
    id: str | None = None
    cut_off: bool = False


@dataclass
class Refusal:
    text: str


@dataclass
class Stops:
    """A step that ends for this `reason`, in the provider's own word. With None, its stream just breaks off."""

    said: object
    reason: str | None


def pieces(text):
    return re.findall(r".{1,7}", text, re.DOTALL)


class WireHandler(Handler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        server.requests.append(request := json.loads(body))
        if len(body) > server.max_bytes:
            return self.fail(400, server.overflow)
        try:
            server.check(request)
            step = server.script.popleft()
        except (AssertionError, ValueError, LookupError) as error:
            return self.fail(400, f"refused: {error!r}")
        if isinstance(step, int):
            return self.fail(step, "the provider is overloaded")
        if isinstance(step, threading.Event):
            return step.wait(60)
        said = step.said if isinstance(step, Stops) else step
        parts = [server.part(part) for part in (said if isinstance(said, list) else [said])]
        reply = server.reply(request, parts, any(getattr(part, "cut_off", False) for part in parts))
        if isinstance(step, Stops):
            server.set_reason(reply, step.reason)
        if not server.is_streamed(self.path, request):
            return self.send(200, json.dumps(reply))
        return self.send(200, *server.stream(reply, parts))

    def fail(self, status, message):
        self.send(status, json.dumps(self.server.error(status, message)))


class Wire(Provider):
    """Refuses a request of more than `max_bytes` with the words in `overflow`."""

    max_bytes, overflow = 10**9, "context_length_exceeded"

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = WireHandler
        self.root = self.url.removesuffix("/v1")
        self._numbers = itertools.count(1)

    def error(self, status, message):
        return {"type": "error", "error": {"type": "api_error", "message": message}}

    def is_streamed(self, path, request):
        return request.get("stream")

    def stream(self, reply, parts):
        events = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in self.events(reply, parts))
        return "".join(events), "text/event-stream"

    def new_id(self, prefix):
        return f"{prefix}_{next(self._numbers)}"

    def part(self, part):
        if isinstance(part, dict):
            return Raw(part["name"], json.dumps(part["args"]), part["id"])
        return part


class Anthropic(Wire):
    """A thinking block's signature covers its text and the conversation before it, as on the newer models."""

    overflow = "prompt is too long: 9000 tokens > 8192 maximum"

    def schemas(self):
        return {tool["name"]: tool["input_schema"] for tool in self.requests[-1]["tools"]}

    def set_reason(self, reply, reason):
        reply["stop_reason"] = reason

    def model(self, **options):
        options = {"model": "claude-loopback", "thinking": {"type": "adaptive"}, "max_tokens": 2000, **options}
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(base_url=self.root, api_key="unused", max_retries=0, **options)

    def reasoning_sent(self):
        """How many reasoning blocks the last request held."""
        return sum(b["type"] == "thinking" for m in self.requests[-1]["messages"] for b in self._blocks(m))

    @staticmethod
    def _blocks(message):
        content = message["content"]
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    def _signature(self, request, before, thought):
        said = [[b for b in self._blocks(m) if "thinking" not in b["type"]] for m in request["messages"][:before]]
        signed = [request.get("system"), request.get("tools"), said, thought]
        return hashlib.sha256(json.dumps(signed, sort_keys=True).encode()).hexdigest()

    def check(self, request):
        names = [tool["name"] for tool in request.get("tools", [])]
        assert len(set(names)) == len(names) and all(map(NAME.fullmatch, names)), "bad tool names"
        for tool in request.get("tools", []):
            assert tool["input_schema"]["type"] == "object", "input_schema must be an object"
            assert not tool["input_schema"].keys() & {"oneOf", "anyOf", "allOf"}, "a combinator at the top"
        choice = request.get("tool_choice", {"type": "auto"})
        assert choice["type"] != "tool" or choice["name"] in names, "tool_choice names no tool"
        thinks = request.get("thinking") or request["model"] == ALWAYS_THINKING
        assert choice["type"] in ("auto", "none") or not thinks, "a forced tool with thinking"
        messages = request["messages"]
        assert messages[0]["role"] == messages[-1]["role"] == "user", "the user must come first and last"
        seen, awaited = set(), []
        for place, message in enumerate(messages):
            blocks = self._blocks(message)
            assert message.keys() == {"role", "content"} and blocks, "an empty message, or an extra field"
            results = [block for block in blocks if block["type"] == "tool_result"]
            assert results == blocks[: len(results)], "tool results must come first"
            assert sorted(r["tool_use_id"] for r in results) == sorted(awaited), "calls and results do not pair up"
            assert all(r["content"] for r in results if r.get("is_error")), "an error without content"
            assert "thinking" not in blocks[-1]["type"], "a message ends with thinking"
            awaited = []
            for block in blocks:
                kinds = ("text", "image", "document", "thinking", "redacted_thinking", "tool_use", "tool_result")
                assert block["type"] in kinds, block
                assert not block.keys() & {"index", "partial_json"}, "an extra field in a block"
                if block["type"] == "text":
                    assert block.keys() <= {"type", "text", "citations"} and block["text"].strip(), block
                elif block["type"] == "thinking":
                    signature = self._signature(request, place, block["thinking"])
                    assert block["signature"] == signature, "a thinking block is bound to another conversation"
                elif block["type"] == "redacted_thinking":
                    assert block["data"] == self._signature(request, place, ""), "bad redacted thinking"
                elif block["type"] == "tool_use":
                    assert NAME.fullmatch(block["id"]) and block["id"] not in seen, "a blank or repeated id"
                    assert NAME.fullmatch(block["name"]) and isinstance(block["input"], dict), "a malformed call"
                    seen.add(block["id"])
                    awaited.append(block["id"])

    def reply(self, request, parts, cut_off):
        thought, place = self.new_id("thought"), len(request["messages"])
        content = [
            {"type": "thinking", "thinking": thought, "signature": self._signature(request, place, thought)},
            {"type": "redacted_thinking", "data": self._signature(request, place, "")},
        ]
        stop = "end_turn"
        for part in parts:
            if isinstance(part, Raw):
                id, given = self.new_id("toolu") if part.id is None else part.id, parse_partial_json(part.arguments)
                content.append({"type": "tool_use", "id": id, "name": part.name, "input": given})
                stop = "max_tokens" if cut_off else "tool_use"
            else:
                content.append({"type": "text", "text": getattr(part, "text", part)})
                stop = "refusal" if isinstance(part, Refusal) else stop
        about = {"id": self.new_id("msg"), "type": "message", "role": "assistant", "model": request["model"]}
        return {**about, "content": content, "stop_reason": stop, "usage": {"input_tokens": 10, "output_tokens": 2}}

    def events(self, reply, parts):
        yield {"type": "message_start", "message": {**reply, "content": [], "stop_reason": None}}
        for index, (block, part) in enumerate(zip(reply["content"], [None, None, *parts], strict=True)):
            start, deltas = block, []
            if block["type"] == "thinking":
                start = {**block, "thinking": "", "signature": ""}
                deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(block["thinking"])]
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
            elif block["type"] == "text":
                start = {**block, "text": ""}
                deltas = [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
            elif block["type"] == "tool_use":
                start = {**block, "input": {}}
                # A call without arguments streams one empty piece.
                written = [""] if part.arguments == "{}" else pieces(part.arguments)
                deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in written]
            yield {"type": "content_block_start", "index": index, "content_block": start}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": reply["usage"]}
        yield {"type": "message_stop"}


class Responses(Wire):
    """A reasoning item must come back with the item that followed it, and no item of its reply without it."""

    def __init__(self):
        super().__init__()
        self._followers, self._reasoning_of = {}, {}

    def model(self, **options):
        options = {"use_responses_api": True, "reasoning": {"effort": "low"}, **options}
        return ChatOpenAI(model="loopback", base_url=self.url, api_key="unused", max_retries=0, **options)

    def schemas(self):
        return {tool["name"]: tool["parameters"] for tool in self.requests[-1]["tools"]}

    def set_reason(self, reply, reason):
        reply.update(status="incomplete", incomplete_details={"reason": reason})

    def reasoning_sent(self):
        return sum(item["type"] == "reasoning" for item in self.requests[-1]["input"])

    def check(self, request):
        for tool in request.get("tools", []):
            assert NAME.fullmatch(tool["name"]) and tool["parameters"]["type"] == "object", "a malformed tool"
        items, seen, awaited = request["input"], set(), set()
        ids = [item["id"] for item in items if "id" in item]
        assert len(set(ids)) == len(ids), "a duplicate item"
        for item, following in zip(items, [*items[1:], {}], strict=True):
            assert "index" not in item, "an unknown parameter"
            if item["type"] == "reasoning":
                assert isinstance(item["summary"], list), "reasoning without a summary"
                assert item["encrypted_content"] == f"sealed-{item['id']}", "reasoning could not be verified"
                is_stateless_text = request.get("store") is False and following.get("role") == "assistant"
                is_followed = is_stateless_text or following.get("id", "") == self._followers[item["id"]]
                assert is_followed, "reasoning without its required following item"
            elif "id" in item:
                assert self._reasoning_of[item["id"]] in ids, "an item without its required reasoning item"
            if item["type"] == "function_call":
                assert 0 < len(item["call_id"]) <= 64 and item["call_id"] not in seen, "a blank or repeated id"
                assert NAME.fullmatch(item["name"]), "a bad name in a call"
                assert isinstance(json.loads(item["arguments"]), dict), "arguments are no object"
                seen.add(item["call_id"])
                awaited.add(item["call_id"])
            elif item["type"] == "function_call_output":
                assert item["call_id"] in awaited, "an output without its call"
                awaited.remove(item["call_id"])
            elif item["type"] == "message":
                assert "name" not in item and item["content"], "a message with a name, or with no content"
                assert item["role"] == "assistant" or not awaited, "a call without its output"
        assert not awaited, "a call without its output"

    def reply(self, request, parts, cut_off):
        reasoning, output = self.new_id("rs"), []
        for part in parts:
            if isinstance(part, Raw):
                item = {"type": "function_call", "id": self.new_id("fc"), "name": part.name}
                item.update(call_id=self.new_id("call") if part.id is None else part.id, arguments=part.arguments)
            else:
                said = {"type": "output_text", "text": part, "annotations": []}
                said = {"type": "refusal", "refusal": part.text} if isinstance(part, Refusal) else said
                item = {"type": "message", "id": self.new_id("msg"), "role": "assistant", "content": [said]}
            output.append({**item, "status": "completed"})
            self._reasoning_of[item["id"]] = reasoning
        self._followers[reasoning] = output[0]["id"] if output else None
        thought = {"type": "reasoning", "id": reasoning, "summary": [], "encrypted_content": f"sealed-{reasoning}"}
        return {
            **{"id": self.new_id("resp"), "object": "response", "created_at": 0, "model": request["model"]},
            **{"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "output": [thought, *output]},
            "status": "incomplete" if cut_off else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if cut_off else None,
            "usage": {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12},
        }

    def events(self, reply, parts):
        def event(kind, **fields):
            return {"type": f"response.{kind}", "sequence_number": next(self._numbers), **fields}

        yield event("created", response={**reply, "status": "in_progress", "output": [], "usage": None})
        for index, item in enumerate(reply["output"]):
            blank = {"reasoning": {"encrypted_content": None}, "function_call": {"arguments": ""}}
            start = {**item, **blank.get(item["type"], {"content": []})}
            yield event("output_item.added", output_index=index, item=start)
            place = {"output_index": index, "item_id": item["id"]}
            for piece in pieces(item.get("arguments", "")):
                yield event("function_call_arguments.delta", delta=piece, **place)
            for said in item.get("content", []):
                field = "refusal" if said["type"] == "refusal" else "text"
                for piece in pieces(said[field]):
                    yield event(f"{said['type']}.delta", delta=piece, content_index=0, **place)
                yield event(f"{said['type']}.done", content_index=0, **place, **{field: said[field]})
            yield event("output_item.done", output_index=index, item=item)
        yield event(reply["status"], response=reply)

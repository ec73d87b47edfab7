"""Loopback servers for Chat Completions, Gemini, Bedrock's Converse API and Ollama, scripted as in `wire`."""

import hashlib
import json
import re
import struct
import zlib

from langchain_core.utils.json import parse_partial_json
from langchain_openai import ChatOpenAI

from support.provider import NAME, check
from support.wire import Raw, Wire, pieces

CLAUDE_ON_BEDROCK = "anthropic.claude-sonnet-4-6"


def _arguments(part):
    return parse_partial_json(part.arguments or "{}")


class Completions(Wire):
    """An OpenAI-compatible server, which words an overflow as vLLM does."""

    overflow = "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens."
    check = staticmethod(check)

    def model(self, **options):
        return ChatOpenAI(base_url=self.url, api_key="unused", max_retries=0, **{"model": "loopback", **options})

    def schemas(self):
        return {tool["function"]["name"]: tool["function"]["parameters"] for tool in self.requests[-1]["tools"]}

    def reply(self, request, parts, cut_off):
        calls = [
            {
                "id": p.id or self.new_id("call"),
                "type": "function",
                "function": {"name": p.name, "arguments": p.arguments},
            }
            for p in parts
            if isinstance(p, Raw)
        ]
        message = {"role": "assistant", "content": "".join(p for p in parts if isinstance(p, str)), "tool_calls": calls}
        choice = {"index": 0, "message": message, "finish_reason": "length" if cut_off else "stop"}
        usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}
        is_counted = not request.get("stream") or request.get("stream_options", {}).get("include_usage")
        return {
            "id": self.new_id("chat"),
            "model": "loopback",
            "choices": [choice],
            "usage": usage if is_counted else None,
        }

    def set_reason(self, reply, reason):
        reply["choices"][0]["finish_reason"] = reason

    def stream(self, reply, parts):
        [choice] = reply["choices"]
        deltas = [{"content": piece} for piece in pieces(choice["message"]["content"])]
        deltas += [{"tool_calls": [{**call, "index": i}]} for i, call in enumerate(choice["message"]["tool_calls"])]
        chunks = [{"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]} for delta in deltas]
        if reason := choice["finish_reason"]:
            chunks.append({**reply, "choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
        return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks), "text/event-stream"


class Gemini(Wire):
    overflow = "The input token count (9000) exceeds the maximum number of tokens allowed (8192)."

    def model(self, **options):
        from langchain_google_genai import ChatGoogleGenerativeAI

        options = {"model": "gemini-2.5-flash", **options}
        return ChatGoogleGenerativeAI(base_url=self.root, api_key="unused", vertexai=False, max_retries=1, **options)

    def error(self, status, message):
        return {"error": {"code": status, "message": message, "status": "INVALID_ARGUMENT"}}

    def is_streamed(self, path, request):
        return "streamGenerateContent" in path

    def schemas(self):
        [tools] = self.requests[-1]["tools"]
        return {tool["name"]: tool["parameters_json_schema"] for tool in tools["functionDeclarations"]}

    def check(self, request):
        assert not (request.get("tools") and "responseMimeType" in request["generationConfig"]), "tools with JSON"
        assert not re.search(r'"(const|oneOf|discriminator)": ', json.dumps(request.get("tools"))), "unknown keyword"
        awaited = []
        for content in request["contents"]:
            assert content["parts"], "an empty message"
            answered = [part["functionResponse"]["name"] for part in content["parts"] if "functionResponse" in part]
            assert answered == awaited, "calls and results do not pair up"
            awaited = [part["functionCall"]["name"] for part in content["parts"] if "functionCall" in part]
        assert request["contents"][-1]["role"] == "user", "the user must come last"

    def reply(self, request, parts, cut_off):
        said = [
            {"functionCall": {"name": part.name, "args": _arguments(part)}} if isinstance(part, Raw) else {"text": part}
            for part in parts
        ]
        usage = {"promptTokenCount": 10, "candidatesTokenCount": 2, "totalTokenCount": 12}
        candidate = {"content": {"role": "model", "parts": said}, "finishReason": "MAX_TOKENS" if cut_off else "STOP"}
        return {"candidates": [candidate], "usageMetadata": usage}

    def set_reason(self, reply, reason):
        reply["candidates"][0]["finishReason"] = reason

    def stream(self, reply, parts):
        [candidate] = reply["candidates"]
        said = [
            piece
            for part in candidate["content"]["parts"]
            for piece in ([{"text": text} for text in pieces(part["text"])] if "text" in part else [part])
        ]
        chunks = [{"candidates": [{"content": {"role": "model", "parts": [piece]}}]} for piece in said]
        chunks.append({**reply, "candidates": [{**candidate, "content": {"role": "model", "parts": [{"text": ""}]}}]})
        return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks), "text/event-stream"


class Bedrock(Wire):
    """Every reply starts with reasoning, whose signature covers the prompt and the tools."""

    overflow = "Input is too long for requested model."

    def model(self, **options):
        from langchain_aws import ChatBedrockConverse

        keys = {"aws_access_key_id": "unused", "aws_secret_access_key": "unused", "region_name": "us-east-1"}
        return ChatBedrockConverse(base_url=self.root, max_retries=0, **keys, **{"model": CLAUDE_ON_BEDROCK, **options})

    def error(self, status, message):
        return {"__type": "ValidationException", "message": message}

    def is_streamed(self, path, request):
        return path.endswith("converse-stream")

    def schemas(self):
        return {spec["name"]: spec["inputSchema"]["json"] for spec in self._specs(self.requests[-1])}

    def reasoning_sent(self):
        return sum("reasoningContent" in block for m in self.requests[-1]["messages"] for block in m["content"])

    @staticmethod
    def _specs(request):
        return [tool["toolSpec"] for tool in request.get("toolConfig", {}).get("tools", []) if "toolSpec" in tool]

    def _signature(self, request):
        return hashlib.sha256(json.dumps([request["system"], self._specs(request)]).encode()).hexdigest()

    def check(self, request):
        forced = request.get("toolConfig", {}).get("toolChoice", {}).get("tool")
        assert not forced or forced["name"] in [spec["name"] for spec in self._specs(request)], "no such tool"
        for spec in self._specs(request):
            assert not spec["inputSchema"]["json"].keys() & {"oneOf", "anyOf", "allOf"}, "a combinator at the top"
        assert json.dumps(request).count('"cachePoint"') <= 4, "too many cache points"
        awaited = []
        for place, message in enumerate(request["messages"]):
            blocks = message["content"]
            assert message["role"] == ("user", "assistant")[place % 2], "roles must alternate"
            results = [block["toolResult"]["toolUseId"] for block in blocks if "toolResult" in block]
            assert results == awaited, "calls and results do not pair up"
            awaited = [block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block]
            assert all(map(NAME.fullmatch, awaited)), "a malformed id"
            for thought in (block["reasoningContent"] for block in blocks if "reasoningContent" in block):
                assert thought["reasoningText"]["signature"] == self._signature(request), "an invalid signature"

    def reply(self, request, parts, cut_off):
        content = [{"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": self._signature(request)}}}]
        for part in parts:
            if isinstance(part, Raw):
                call = {"toolUseId": part.id or self.new_id("tooluse"), "name": part.name, "input": _arguments(part)}
            content.append({"toolUse": call} if isinstance(part, Raw) else {"text": part})
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": "max_tokens" if cut_off else "tool_use" if "toolUse" in content[-1] else "end_turn",
            "usage": {"inputTokens": 10, "outputTokens": 2, "totalTokens": 12},
            "metrics": {"latencyMs": 1},
        }

    def set_reason(self, reply, reason):
        reply["stopReason"] = reason

    def stream(self, reply, parts):
        frames = [_frame("messageStart", role="assistant")]
        for index, (block, part) in enumerate(zip(reply["output"]["message"]["content"], [None, *parts], strict=True)):
            if "toolUse" in block:
                start = {"toolUse": {key: block["toolUse"][key] for key in ("toolUseId", "name")}}
                frames.append(_frame("contentBlockStart", contentBlockIndex=index, start=start))
                deltas = [{"toolUse": {"input": piece}} for piece in pieces(part.arguments)]
            elif "text" in block:
                deltas = [{"text": piece} for piece in pieces(part)]
            else:
                deltas = [{"reasoningContent": {k: v}} for k, v in block["reasoningContent"]["reasoningText"].items()]
            frames += [_frame("contentBlockDelta", contentBlockIndex=index, delta=delta) for delta in deltas]
            frames.append(_frame("contentBlockStop", contentBlockIndex=index))
        frames.append(_frame("messageStop", stopReason=reply["stopReason"]))
        frames.append(_frame("metadata", usage=reply["usage"], metrics=reply["metrics"]))
        return b"".join(frames), "application/vnd.amazon.eventstream"


def _frame(kind, **body):
    """One message in Amazon's binary event stream."""
    fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    payload = json.dumps(body).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


class Ollama(Wire):
    overflow = "the input length exceeds the context length"

    def model(self, **options):
        from langchain_ollama import ChatOllama

        return ChatOllama(model="loopback", base_url=self.root, **options)

    def error(self, status, message):
        return {"error": message}

    def schemas(self):
        return {tool["function"]["name"]: tool["function"]["parameters"] for tool in self.requests[-1]["tools"]}

    def check(self, request):
        for tool in request.get("tools", []):
            arguments = tool["function"]["parameters"]["properties"].values()
            assert all("type" in argument for argument in arguments), "an argument without a type"
        assert all(isinstance(message.get("content", ""), str) for message in request["messages"]), "content in blocks"

    def reply(self, request, parts, cut_off):
        about = {"model": request["model"], "prompt_eval_count": 10, "eval_count": 2, "done": True}
        return {
            **about,
            "message": {"role": "assistant", "content": ""},
            "done_reason": "length" if cut_off else "stop",
        }

    def set_reason(self, reply, reason):
        reply["done_reason"] = reason

    def stream(self, reply, parts):
        said = []
        for part in parts:
            if isinstance(part, Raw):
                said.append(
                    {"content": "", "tool_calls": [{"function": {"name": part.name, "arguments": _arguments(part)}}]}
                )
            else:
                said += [{"content": piece} for piece in pieces(part)]
        lines = [{"model": reply["model"], "message": {"role": "assistant", **one}, "done": False} for one in said]
        lines += [reply] if reply["done_reason"] else []
        return "".join(f"{json.dumps(line)}\n" for line in lines), "application/x-ndjson"

"""A loopback proxy in front of the real model, so that every framework is counted and limited in the same way."""

import hashlib
import json
import os
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

CALLS_PER_TURN = 12
ID_FIELDS = ("id", "tool_call_id")


class Meter(HTTPServer):
    """Passes on one call at a time, and keeps each in `calls`, which the caller empties between turns."""

    def __init__(self, upstream: str, temperature: float, cache: Path | None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream, self.temperature, self.cache = upstream.rstrip("/"), temperature, cache
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.calls: list[dict[str, Any]] = []
        self.failure: str | None = None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, request: dict[str, Any]) -> tuple[int, bytes]:
        if len(self.calls) >= CALLS_PER_TURN:
            return 400, _error(f"The benchmark allows {CALLS_PER_TURN} model calls a turn.")
        try:
            body = self._completion({**request, "temperature": self.temperature})
        except urllib.error.HTTPError as error:
            body = error.read()
            if error.code != 400:  # A refused request is the framework's mistake. Anything else spoils the run.
                self.failure = f"{error}: {body.decode(errors='replace')}"
            return 400, body
        except OSError as error:
            self.failure = str(error)
            return 400, _error(self.failure)
        response = json.loads(body)
        self.calls.append(
            {
                "sent": request["messages"],
                "tools": [tool["function"]["name"] for tool in request.get("tools", [])],
                "got": response["choices"][0]["message"],
                "tokens": response["usage"]["total_tokens"],
            }
        )
        return 200, body

    def _completion(self, request: dict[str, Any]) -> bytes:
        saved = self.cache / f"{_key(self.upstream, request)}.json" if self.cache else None
        if saved and saved.exists():
            return saved.read_bytes()
        key = os.environ.get("OPENAI_API_KEY", "unused")
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}"}
        post = urllib.request.Request(f"{self.upstream}/chat/completions", json.dumps(request).encode(), headers)
        with urllib.request.urlopen(post, timeout=590) as response:
            body = response.read()
        if saved:
            saved.parent.mkdir(parents=True, exist_ok=True)
            saved.write_bytes(body)
        return body


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        status, body = self.server.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args: object) -> None:
        pass


def _key(upstream: str, request: dict[str, Any]) -> str:
    """Call ids are random, so they are left out."""
    messages = json.loads(
        json.dumps(request["messages"]),
        object_hook=lambda fields: {name: value for name, value in fields.items() if name not in ID_FIELDS},
    )
    return hashlib.sha256(json.dumps([upstream, {**request, "messages": messages}]).encode()).hexdigest()


def _error(message: str) -> bytes:
    return json.dumps({"error": {"message": message}}).encode()

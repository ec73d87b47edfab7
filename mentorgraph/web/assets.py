"""Serves the elements' files. They hold nothing of any user's, so they need no sign-in."""

import functools
import gzip
import hashlib
from pathlib import Path

from fastapi import HTTPException, Request, Response

_STATIC = Path(__file__).with_name("static")
_TYPES = {".js": "text/javascript", ".mjs": "text/javascript", ".css": "text/css", "": "text/plain"}


def asset(name: str, request: Request) -> Response:
    """One file, by its path under `static`. A browser keeps it, and asks each time whether it has changed."""
    if name not in _files():
        raise HTTPException(404)
    plain, packed, tag = _read(name)
    headers = {"ETag": tag, "Cache-Control": "no-cache", "Vary": "Accept-Encoding", "X-Content-Type-Options": "nosniff"}
    if tag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    kind = _TYPES[_files()[name].suffix]
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(packed, headers={**headers, "Content-Encoding": "gzip"}, media_type=kind)
    return Response(plain, headers=headers, media_type=kind)


@functools.cache
def _files() -> dict[str, Path]:
    files = (path for path in _STATIC.rglob("*") if path.is_file() and path.suffix in _TYPES)
    return {path.relative_to(_STATIC).as_posix(): path for path in files}


@functools.cache
def _read(name: str) -> tuple[bytes, bytes, str]:
    content = _files()[name].read_bytes()
    return content, gzip.compress(content), f'W/"{hashlib.sha256(content).hexdigest()[:32]}"'

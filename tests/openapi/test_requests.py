"""What a call sends, and what each answer means."""

import gzip
import logging
import socket
from datetime import timedelta

import pytest
from support.apis import SAM, TOKEN, Assistant, bearer, described, taking

from mentorgraph import ActionError, User

TEXT = {"type": "string"}
NOTE = {"type": "object", "properties": {"text": TEXT}}
NOTES = described(
    {
        "/notes/{id}": {
            "parameters": [{"name": "id", "in": "path", "schema": TEXT}],
            "get": {"operationId": "read", "parameters": [{"name": "q", "in": "query", "schema": TEXT}]},
            "put": taking(NOTE),
        },
        "/notes/all": {"put": taking(NOTE, name="overwrite_all")},
        "/notes/{id}:purge": {"put": {"operationId": "purge"}},
    }
)
NOTES["servers"] = [{"url": "https://never.invalid"}]


@pytest.fixture
def api(server):
    return Assistant(NOTES, include=["read", "save"], base_url=f"{server.url}/v1/", headers=bearer)


def test_a_write_goes_once_as_the_user_with_its_call_id(api, server, do):
    assert api.run("save", SAM, do, id="7", text="ü") == "done"
    [sent] = server.requests
    assert (sent.method, sent.target, sent.json) == ("PUT", "/v1/notes/7", {"text": "ü"})
    assert sent.headers["Authorization"] == f"Bearer {TOKEN}"
    assert sent.headers["Idempotency-Key"] == api.mentor.audit()[0].id


def test_text_stays_a_value(api, server):
    assert api.run("read", id="a b?c=1#%2F@x", q="1&admin=true\r\nX: y") == "done"
    assert server.requests[0].target == "/v1/notes/a%20b%3Fc%3D1%23%252F%40x?q=1%26admin%3Dtrue%0D%0AX%3A%20y"


@pytest.mark.parametrize("id", ["", ".", "..", "../admin", "a/b", "a\\b", "7\n", "all", "7:purge"])
def test_a_value_that_would_change_the_path_is_invalid_before_anyone_is_asked(api, server, id):
    assert api.run("save", id=id) == "invalid" and api.shown is None and server.requests == []


def test_null_in_a_query_is_left_out_and_an_unknown_argument_is_invalid(api, server):
    assert api.run("read", id="7", q=None) == "done" and server.requests[0].target == "/v1/notes/7"
    assert api.run("read", id="7", Host="elsewhere") == "invalid"


def hang_up(handler):
    handler.connection.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize(
    ("status", "write", "read"),
    [
        (204, "done", "done"),
        (404, "failed", "failed"),
        (429, "failed", "failed"),
        (500, "unknown", "failed"),
        (503, "unknown", "failed"),
        (303, "unknown", "failed"),
        (307, "failed", "failed"),
        (hang_up, "unknown", "failed"),
    ],
)
def test_the_answer_decides_the_outcome_with_no_retry_or_redirect(api, server, status, write, read):
    server.answers += [status if callable(status) else (status, b"", {"Location": f"{server.url}/other"})] * 2
    assert (api.run("save", id="7"), api.run("read", id="7")) == (write, read)
    assert [sent.target for sent in server.requests] == ["/v1/notes/7"] * 2


@pytest.mark.slow
def test_silence_after_sending_makes_a_write_unknown(server, do):
    server.answers.append(lambda handler: handler.rfile.read())
    api = Assistant(NOTES, base_url=server.url, rules={"*": {"timeout": timedelta(seconds=0.2)}})
    assert api.run("save", SAM, do, id="7") == "unknown" and len(server.requests) <= 1


def test_a_connection_that_was_never_made_is_failed():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        api = Assistant(NOTES, base_url=f"http://127.0.0.1:{unheard.getsockname()[1]}")
        assert api.run("save", id="7") == "failed" and "not sent" in api.told


def test_the_model_gets_a_refusals_words_but_not_a_crashs(api, server):
    server.answer(422, {"text": ["Too short."]})
    server.answer(500, b"Traceback: settings.py")
    assert api.run("save", id="7") == "failed" and "Too short." in api.told
    assert api.run("save", id="7") == "unknown" and "settings.py" not in api.told


@pytest.mark.parametrize(
    ("body", "headers", "words"),
    [
        (gzip.compress(b" " * 20_000_000, 1), {"Content_Encoding": "gzip"}, "too large"),
        (b"{", {"Content_Length": 100}, "broke off"),
    ],
    ids=["large", "broken"],
)
def test_a_response_that_cannot_be_read_fails_a_read_and_leaves_a_write_done(api, server, body, headers, words):
    for name, outcome in (("read", "failed"), ("save", "done")):
        server.answer(200, body, **headers)
        assert api.run(name, id="7") == outcome and words in api.told


def test_an_image_is_a_note_and_an_accepted_request_says_so(api, server):
    server.answer(200, b"\x89PNG", Content_Type="image/png")
    server.answer(202, {"job": 4})
    assert api.run("read", id="7") == "done" and "4 bytes of image/png" in api.told
    assert api.run("save", id="7") == "done" and "may not have finished" in api.told


def test_one_users_cookie_never_goes_with_anothers_request(api, server):
    server.answer(200, {}, Set_Cookie="session=sams")
    api.run("read", id="7")
    api.run("read", User("kim", data={"token": "k"}), id="7")
    assert "Cookie" not in server.requests[1].headers


@pytest.mark.parametrize("status", [200, 401, 500])
def test_an_echoed_token_is_not_shown_stored_or_logged(server, status, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    api = Assistant(NOTES, base_url=server.url, headers=bearer, mentor={"database": tmp_path / "app.db"})
    server.answer(status, {"detail": f"Token {TOKEN} has expired"})
    api.run("save", id="7")
    api.mentor.close()
    assert TOKEN not in str(api.model.requests) + caplog.text
    assert all(TOKEN.encode() not in file.read_bytes() for file in tmp_path.iterdir())


def raising(user):
    raise ValueError(user.data["token"])


@pytest.mark.parametrize(
    "headers", [raising, lambda user: {"Authorization": f"{TOKEN}\nX: y"}, lambda user: TOKEN, lambda user: {"X": None}]
)
def test_headers_that_cannot_be_had_send_nothing_and_log_no_token(server, headers, caplog):
    assert Assistant(NOTES, base_url=server.url, headers=headers).run("save", id="7") == "failed"
    assert server.requests == [] and "headers" in caplog.text and TOKEN not in caplog.text


def test_headers_may_be_async_and_may_refuse_in_their_own_words(server):
    async def headers(user):
        if user.id != "sam":
            raise ActionError("Link your account first.")
        return {"X-User": user.id}

    api = Assistant(NOTES, base_url=server.url, headers=headers)
    assert api.run("read", id="7") == "done" and server.requests[0].headers["X-User"] == "sam"
    assert api.run("read", User("kim"), id="7") == "failed" and "Link your account" in api.told


def test_a_key_in_the_query_comes_from_the_host_and_never_from_the_model(server, caplog):
    caplog.set_level(logging.DEBUG)
    parameters = [
        {"name": "key", "in": "query", "required": True, "schema": TEXT},
        {"name": "X-Tenant", "in": "header", "schema": TEXT},
        {"name": "filter", "in": "query", "schema": {"type": "object"}},
        {"name": "limit", "in": "query", "schema": {"type": "integer", "maximum": 5}},
    ]
    description = described(
        {"/notes": {"get": {"operationId": "find", "parameters": parameters}}},
        securitySchemes={"key": {"type": "apiKey", "in": "query", "name": "key"}},
    )
    api = Assistant(description, base_url=server.url, headers={"key": "k3y-of-the-shop"})
    assert list(api.schema("find")["properties"]) == ["filter", "limit"]
    assert api.run("find", filter={"a": 1, "key": "mine"}) == "done"
    assert server.requests[0].target == "/notes?a=1&key=k3y-of-the-shop" and "k3y" not in caplog.text
    assert api.run("find", filter={"limit": 99}) == "invalid"


LIST, OBJECT = ["a", "b,c"], {"R": 1, "G": True}


@pytest.mark.parametrize(
    ("place", "declared", "value", "expected"),
    [
        ("path", {}, LIST, "/x/a,b%2Cc"),
        ("path", {}, 7.0, "/x/7"),
        ("path", {"explode": True}, OBJECT, "/x/R=1,G=true"),
        ("path", {"style": "label"}, LIST, "/x/.a,b%2Cc"),
        ("path", {"style": "label", "explode": True}, LIST, "/x/.a.b%2Cc"),
        ("path", {"style": "matrix"}, OBJECT, "/x/;v=R,1,G,true"),
        ("path", {"style": "matrix", "explode": True}, LIST, "/x/;v=a;v=b%2Cc"),
        ("query", {}, LIST, "/x?v=a&v=b%2Cc"),
        ("query", {}, OBJECT, "/x?R=1&G=true"),
        ("query", {}, False, "/x?v=false"),
        ("query", {"explode": False}, LIST, "/x?v=a,b%2Cc"),
        ("query", {"style": "spaceDelimited"}, LIST, "/x?v=a%20b%2Cc"),
        ("query", {"style": "pipeDelimited"}, LIST, "/x?v=a%7Cb%2Cc"),
        ("query", {"style": "deepObject"}, {"a": {"b": 1}}, "/x?v%5Ba%5D%5Bb%5D=1"),
        ("query", {"content": {"application/json": {}}}, [1], "/x?v=%5B1%5D"),
    ],
)
def test_styles(server, place, declared, value, expected):
    operation = {"operationId": "get", "parameters": [{"name": "v", "in": place, **declared}]}
    api = Assistant(described({"/x/{v}" if place == "path" else "/x": {"get": operation}}), base_url=server.url)
    assert api.run("get", v=value) == "done" and server.requests[0].target == expected


@pytest.mark.parametrize(
    ("media_type", "schema", "args", "expected"),
    [
        ("application/merge-patch+json", NOTE, {"text": "a"}, b'{"text": "a"}'),
        ("application/json", {"type": "array", "items": TEXT}, {"body": ["a"]}, b'["a"]'),
        ("application/json", {"type": "object"}, {"body": {"any": 1}}, b'{"any": 1}'),
        ("text/plain", TEXT, {"body": "a\nb"}, b"a\nb"),
        (
            "application/x-www-form-urlencoded",
            {"properties": {"to": {}, "meta": {}, "a.b": {}}},
            {"to": ["x&y", "z"], "meta": {"k": 1}, "a_b": True},
            b"to=x%26y&to=z&meta=%7B%22k%22%3A1%7D&a.b=true",
        ),
    ],
)
def test_bodies(server, media_type, schema, args, expected):
    api = Assistant(described({"/x": {"post": taking(schema, media_type)}}), base_url=server.url)
    assert api.run("save", **args) == "done"
    assert (server.requests[0].headers["Content-Type"], server.requests[0].body) == (media_type, expected)


def test_clashing_names_get_a_prefix_and_any_name_can_be_an_argument(server):
    odd = dict.fromkeys(["id", "self", "user", "config", "from", "mentorgraph_user"], TEXT)
    operation = taking({"properties": odd}, parameters=[{"name": "id", "in": "query", "schema": TEXT}])
    api = Assistant(described({"/x/{id}": {"post": operation}}), base_url=server.url)
    names = ["id", "query_id", "body_id", "self", "user", "config", "from", "body_mentorgraph_user"]
    assert list(api.schema("save")["properties"]) == names
    assert api.run("save", **{name: str(place) for place, name in enumerate(names)}) == "done"
    assert server.requests[0].target == "/x/0?id=1" and server.requests[0].json == dict(zip(odd, "234567", strict=True))

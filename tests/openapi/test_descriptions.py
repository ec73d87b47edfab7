"""Reading descriptions: names, rules, schemas and mistakes."""

import json
from urllib.parse import parse_qsl

import pytest
from support.apis import Assistant, described, taking

from mentorgraph import DefinitionError, User
from mentorgraph.openapi import load_api

TEXT = {"type": "string"}
NOWHERE = "http://127.0.0.1:1"  # for tests that send nothing


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def operation(name, *tags):
    return {"operationId": name, "tags": list(tags)}


SHOP = described(
    {
        "/orders": {"get": operation("list_orders", "Orders"), "post": operation("place_order", "Orders")},
        "/orders/search": {"post": operation("search_orders", "Orders")},
        "/orders/{id}": {"delete": operation("drop_order", "Orders", "Back office")},
        "/health": {"head": {}},
    }
)


@pytest.mark.parametrize(
    ("include", "expected"),
    [
        (["Orders", "!drop_*", "!POST *"], {"Orders": ["list_orders"]}),
        (["Back office"], {"Back_office": ["drop_order"]}),
        (["*_order"], {"Orders": ["place_order", "drop_order"]}),
        ("HEAD /health", {"Shop": ["head_health"]}),
    ],
)
def test_include_takes_tags_names_routes_and_patterns(include, expected):
    assert Assistant(SHOP, include=include, base_url=NOWHERE).agents == expected


def test_only_get_and_head_are_reads_until_a_rule_says_otherwise():
    def reads(rules):
        actions = Assistant(SHOP, base_url=NOWHERE, rules=rules).catalog.actions
        assert all(action.read_only != action.requires_confirmation for action in actions.values())
        return [name for name, action in actions.items() if action.read_only]

    assert reads(None) == ["list_orders", "head_health"]
    rules = {"POST */search": {"read_only": True}, "head_*": {"read_only": False}}
    assert reads(rules) == ["list_orders", "search_orders"]


def test_roles_add_up_and_otherwise_the_narrower_rule_wins(server):
    rules = {
        "drop_order": {"required_roles": ["Admins"], "requires_confirmation": True},
        "*": {"required_roles": ["Staff"], "requires_confirmation": False},
    }
    api = Assistant(SHOP, base_url=server.url, rules=rules)
    people = [User("a", ["Staff"]), User("b", ["Admins"]), User("c", ["Staff", "Admins"])]
    assert [api.run("drop_order", user, id="1") for user in people] == ["refused", "refused", "done"] and api.shown
    assert api.run("place_order") == "done" and not api.shown


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"include": ["Order"]}, "Did you mean 'Orders'?"),
        ({"include": []}, "include must name"),
        ({"include": ["*", "!*"]}, "leaves no operation"),
        ({"rules": {"drop_ordr": {}}}, "Did you mean 'drop_order'?"),
        ({"rules": {"drop_order": {"aprover_roles": ["A"]}}}, "Did you mean 'approver_roles'?"),
        ({"rules": {"drop_order": ["Admins"]}}, "rules maps names to options"),
        ({"rules": {"*_order*": {"read_only": True}}}, "would make DELETE /orders/{id} a read"),
        ({"base_url": None}, "needs a base_url"),
        ({"base_url": "shop.test"}, "base_url must be like"),
        ({"base_url": "https://me:hunter2@shop.test"}, "Credentials go in headers"),
        ({"headers": "Bearer hunter2"}, "headers must be a function"),
        ({"source": {"swagger": "2.0"}}, "swagger2openapi"),
        ({"source": {"paths": {}}}, "no OpenAPI 3 description"),
        ({"source": described({"/x": []} | {"/y": "z"})}, "must be a mapping"),
        ({"source": "https://shop.test/openapi.json"}, "Save it to a file"),
        ({"source": "missing.yaml"}, "missing.yaml cannot be read"),
        ({"source": object()}, "takes a FastAPI app"),
    ],
)
def test_a_mistake_is_named(options, words):
    with pytest.raises(DefinitionError) as raised:
        load_api(**{"source": SHOP, "include": ["*"], "base_url": NOWHERE, **options})
    assert words in str(raised.value) and "hunter2" not in str(raised.value)


def test_names_are_made_legal_and_unique():
    paths = {
        "/a": {"get": operation("route_to_specialist", "gate")},
        "/b": {"get": operation("repos/get-café", "a b"), "put": operation("x" * 70, "a/b")},
        "/c": {"get": operation("list_c_get", "注文"), "put": operation("2fa", "__end__")},
        "/d": {"get": operation("list_d_get", "coordinator")},
    }
    assert Assistant(described(paths), base_url=NOWHERE).agents == {
        "gate_api": ["gate_route_to_specialist"],
        "a_b": ["repos_get-cafe"],
        "a_b_2": ["x" * 64],
        "api": ["_list"],
        "_end__": ["put_c_2fa"],
        "coordinator_api": ["coordinator_list"],
    }


def test_a_large_tag_is_split(server):
    paths = {f"/x{number}": {"get": operation(f"get_{number}", "big")} for number in range(250)}
    api = Assistant(described(paths), base_url=server.url)
    assert {name: len(actions) for name, actions in api.agents.items()} == {"big": 84, "big_2": 84, "big_3": 82}
    assert api.run("get_249") == "done"


def test_a_tag_with_huge_schemas_is_split():
    huge = {"properties": {f"field_{number}": {"description": "x" * 500} for number in range(300)}}
    paths = {f"/x{number}": {"post": taking(huge, name=f"save_{number}")} for number in range(3)}
    assert Assistant(described(paths), base_url=NOWHERE).agents == {"Shop": ["save_0", "save_1"], "Shop_2": ["save_2"]}


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        (taking({"$ref": "SERVER/schema.json"}), "outside the description"),
        (taking(ref("Missing")), "does not exist"),
        (taking(ref("Loop")), "made of itself"),
        (taking(TEXT, "application/xml"), "its body is application/xml"),
        (taking({"properties": {"pin": {"format": "password"}}, "required": ["pin"]}), "'pin' is a password"),
        ({"operationId": "save", "parameters": [{"name": "X-Key", "in": "header", "required": True}]}, "headers="),
        ({"operationId": "save", "parameters": [{"in": "query"}]}, "not valid OpenAPI"),
    ],
)
def test_what_cannot_be_offered_is_skipped_or_an_error_if_named(server, bad, why):
    bad = json.loads(json.dumps(bad).replace("SERVER", server.url))
    description = described({"/x": {"get": operation("fine"), "post": bad}}, schemas={"Loop": ref("Loop")})
    with pytest.warns(UserWarning, match=rf"save \(POST /x\).*{why}"):
        assert Assistant(description, base_url=server.url).agents == {"Shop": ["fine"]}
    with pytest.raises(DefinitionError, match=why):
        load_api(description, include=["*", "save"], base_url=server.url)
    assert server.requests == []


SCHEMAS = {
    "Base": {"properties": {"id": {"type": "integer", "readOnly": True}, "name": TEXT}, "required": ["id", "name"]},
    "Node": {"allOf": [ref("Base"), {"properties": {"children": {"type": "array", "items": ref("Node")}}}]},
    "Pet": {"properties": {"kind": TEXT}, "required": ["kind"], "oneOf": [ref("Cat"), ref("Dog")]},
    "Cat": {"properties": {"lives": {"type": "integer"}}, "required": ["lives"]},
    "Dog": {"properties": {"breed": TEXT}, "required": ["breed"]},
    "Shape": {"properties": {"kind": TEXT}, "oneOf": [ref("Circle"), ref("Cat")]},
    "Circle": {"allOf": [ref("Shape"), {"properties": {"radius": {"type": "number"}}, "required": ["radius"]}]},
}
DEEP = {"name": "a", "children": [{"name": "b", "children": [{"name": "c", "children": [{"name": "d"}]}]}]}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (ref("Node"), DEEP, {"name": "a", "children": [{"name": []}]}),
        (ref("Node"), {"name": "a"}, {"name": "a", "id": 1}),
        (ref("Pet"), {"kind": "dog", "breed": "pug"}, {"breed": "pug"}),
        (ref("Shape"), {"kind": "circle", "radius": 1}, {"kind": "circle"}),
        ({"type": "string", "enum": ["a"], "nullable": True}, None, "b"),
        ({"allOf": [ref("Base")], "nullable": True}, None, {}),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 0.5, 0),
        ({"type": "string", "pattern": r"^\p{L}+$", "maxLength": 2, "required": True}, "é", "abc"),
        ({"anyOf": [{"const": 1}, {"type": "array"}, {"type": "null"}]}, None, 2),
    ],
)
def test_schemas(server, schema, good, bad):
    paths = {"/x": {"post": taking({"properties": {"value": schema}})}}
    api = Assistant(described(paths, "3.0.3", schemas=SCHEMAS), base_url=server.url)
    assert (api.run("save", value=bad), api.run("save", value=good)) == ("invalid", "done")
    assert [sent.json for sent in server.requests] == [{"value": good}]
    assert "$ref" not in str(api.schema("save")) and "'id'" not in str(api.schema("save"))


def test_schemas_that_all_refer_to_each_other_stay_small():
    schemas = {f"S{a}": {"properties": {f"to{b}": ref(f"S{b}") for b in range(30)}} for a in range(30)}
    api = Assistant(described({"/x": {"post": taking(ref("S0"))}}, schemas=schemas), base_url=NOWHERE)
    assert len(api.schema("save")["properties"]) == 30 and len(json.dumps(api.schema("save"))) < 20_000


def test_yaml_is_read_as_openapi_means_it(tmp_path, server):
    (tmp_path / "api.yaml").write_text("""
openapi: 3.0.3
paths:
  /x:
    get:
      operationId: find
      parameters:
        - &base {name: on, in: query, schema: {enum: [NO, 12:30, 2024-01-31, 007, 1.5, true]}}
        - {<<: *base, name: off}
""")
    api = Assistant(tmp_path / "api.yaml", base_url=server.url)
    assert api.schema("find")["properties"]["off"]["enum"] == ["NO", "12:30", "2024-01-31", "007", 1.5, True]
    assert api.run("find", on="NO") == "done" and server.requests[0].target == "/x?on=NO"


def test_the_petstore(public_data, server):
    with pytest.warns(UserWarning, match="uploadFile"):
        api = Assistant(public_data / "openapi/petstore.yaml", base_url=server.url)
    assert {name: len(actions) for name, actions in api.agents.items()} == {"pet": 7, "store": 4, "user": 7}
    assert list(api.schema("deletePet")["properties"]) == ["petId"]
    pet = {"name": "Rex", "photoUrls": [], "category": {"name": "Dogs"}}
    assert [api.run("addPet", **pet), api.run("findPetsByTags", tags=["a", "b"])] == ["done", "done"]
    assert server.requests[0].json == pet and server.requests[1].target == "/pet/findByTags?tags=a&tags=b"
    assert api.run("getUserByName", username="logout") == "invalid"


def test_the_museum(public_data, server):
    api = Assistant(public_data / "openapi/museum.yaml", base_url=server.url)
    assert sum(map(len, api.agents.values())) == 8
    ticket = {"ticketType": "general", "ticketDate": "2027-01-05", "email": "a@example.com"}
    assert [api.run("updateSpecialEvent", eventId="e-1", price=5), api.run("buyMuseumTickets", **ticket)] == [
        "done"
    ] * 2
    sent = [(sent.method, sent.target, sent.json) for sent in server.requests]
    assert sent == [("PATCH", "/special-events/e-1", {"price": 5}), ("POST", "/tickets", ticket)]


@pytest.mark.slow
def test_twilio(public_data, server):
    api = Assistant(public_data / "openapi/twilio-conversations.json", base_url=server.url)
    assert sum(map(len, api.agents.values())) == 103
    assert api.run("CreateUser") == "invalid"
    assert api.run("UpdateConversation", Sid="CH1", FriendlyName="A & B", Timers_Closed="PT10M") == "done"
    [sent] = server.requests
    assert sent.target == "/v1/Conversations/CH1"
    assert parse_qsl(sent.body.decode()) == [("FriendlyName", "A & B"), ("Timers.Closed", "PT10M")]

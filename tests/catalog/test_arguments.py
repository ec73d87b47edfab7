"""What a person is shown of a call's arguments is what runs."""

import copy
import itertools
import json
from dataclasses import dataclass
from typing import Annotated, Literal

import pytest
from langchain_core.tools import BaseTool, StructuredTool, Tool, tool
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, computed_field, field_serializer
from support.one_call import directly, parameters, run, told
from typing_extensions import TypedDict

from mentorgraph import Mentor, action
from mentorgraph.catalog.arguments import BadArguments, ModelArguments
from mentorgraph.catalog.edits import apply_edit, restore
from mentorgraph.demo.cases import SAM
from mentorgraph.testing import ScriptedModel, call

serial_numbers = itertools.count()


class Patch(BaseModel):
    phone: str | None = None
    name: str | None = None
    active: bool = True


@dataclass
class InDataclass:
    patch: Patch


class InTypedDict(TypedDict):
    patch: Patch


class Line(BaseModel):
    sku: str
    cents: Annotated[int, AfterValidator(lambda euros: euros * 100)] = 0
    note: str | None = None


class Order(BaseModel):
    lines: list[Line]
    tags: Annotated[list[str], AfterValidator(sorted)] = []
    serial: int = Field(default_factory=serial_numbers.__next__)
    patch: Patch | None = None


ORDER = ModelArguments(Order, "order")


def taking(hint, seen, as_tool=False):
    def change(value: hint):
        """Change."""
        seen.append(value)

    return tool(change) if as_tool else change


@pytest.mark.slow
@pytest.mark.parametrize("as_tool", [False, True])
@pytest.mark.parametrize(
    ("hint", "wrap", "unwrap"),
    [
        (Patch, lambda patch: patch, lambda value: value),
        (list[Patch], lambda patch: [patch], lambda value: value[0]),
        (InDataclass, lambda patch: {"patch": patch}, lambda value: value.patch),
        (InTypedDict, lambda patch: {"patch": patch}, lambda value: value["patch"]),
    ],
)
def test_a_patch_shows_just_what_it_sets_and_an_edit_sets_nothing_more(hint, wrap, unwrap, as_tool):
    for patch in ({"phone": "1"}, {"phone": "1", "name": None}, {"phone": "1", "active": True}):
        seen = []
        model = ScriptedModel([call("change", value=wrap(patch)), "Done."])
        with Mentor(model, actions=[taking(hint, seen, as_tool)]) as mentor:
            chat = mentor.chat(SAM)
            pending = chat.send("Go").pending
            assert pending.args == {"value": wrap(patch)}
            chat.approve(pending.id, {"value": wrap({**patch, "phone": "2"})})
        assert unwrap(seen[0]).model_dump(exclude_unset=True) == {**patch, "phone": "2"}


@pytest.mark.slow
@pytest.mark.parametrize("as_tool", [False, True])
def test_serializers_and_aliases_do_not_change_what_is_shown(do, as_tool):
    class Payment(BaseModel):
        model_config = ConfigDict(extra="forbid")
        amount: float = Field(validation_alias="sum", serialization_alias="total")
        currency: str = "EUR"
        serial: int = Field(default_factory=serial_numbers.__next__)

        @field_serializer("amount")
        def rounded(self, amount):
            return round(amount)

        @computed_field
        def fee(self) -> int:
            return 1

    seen = []
    reply, _ = run(do, call("change", value={"sum": 9.49}), actions=[taking(Payment, seen, as_tool)])
    assert reply.calls[0].args == {"value": {"sum": 9.49, "currency": "EUR", "serial": seen[0].serial}}


def edited(source, change):
    first = ORDER.validate(source)
    edit = copy.deepcopy(first.shown)
    change(edit)
    result = apply_edit(ORDER, first.source, first.shown, edit)
    assert result.shown == edit and restore(ORDER, result.source, result.shown).values == result.values
    return [line.model_dump(exclude_unset=True) for line in result.values["lines"]]


def test_an_edit_leaves_alone_what_validators_and_defaults_made():
    source = {"lines": [{"sku": "a", "cents": 5}, {"sku": "b"}], "tags": ["y", "x"]}
    a, b = {"sku": "a", "cents": 500}, {"sku": "b"}
    assert edited(source, lambda edit: edit["lines"][0].update(note="Hi")) == [{**a, "note": "Hi"}, b]
    assert edited(source, lambda edit: edit["lines"].reverse()) == [b, a]
    assert edited(source, lambda edit: edit["lines"].pop(0)) == [b]
    assert edited(source, lambda edit: edit["tags"].pop()) == [a, b]
    assert edited(source, lambda edit: (edit["lines"].pop(), edit["lines"][0].update(note="Hi"))) == [
        {**a, "note": "Hi"}
    ]
    with pytest.raises(BadArguments, match="sku"):
        edited(source, lambda edit: edit["lines"][0].update(sku=None))


def test_a_confirmation_that_shows_nulls_as_0_1_did_is_approved_and_edited_without_setting_them():
    source = {"lines": [], "patch": {"phone": "1"}}
    shown = {"lines": [], "tags": [], "serial": -1, "patch": {"phone": "1", "name": None, "active": True}}
    approved = restore(ORDER, source, shown).values
    assert (approved["serial"], approved["patch"].model_fields_set) == (-1, {"phone"})
    changed = apply_edit(ORDER, source, shown, {**shown, "patch": {**shown["patch"], "phone": "2"}}).values
    assert (changed["serial"], changed["patch"].model_dump(exclude_unset=True)) == (-1, {"phone": "2"})
    assert restore(ORDER, source, {**shown, "patch": {"phone": "9"}}) is None


@pytest.mark.parametrize(
    ("hint", "given", "meant"),
    [
        (Line, '{"sku": "S-1"}', Line(sku="S-1")),
        (Line | None, "{'sku': 'S-1', 'note': None}", Line(sku="S-1")),
        (list[Line], ['{"sku": "S-1"}'], [Line(sku="S-1")]),
        (list[Line], {"sku": "S-1"}, [Line(sku="S-1")]),
        (Line, [{"sku": "S-1"}], Line(sku="S-1")),
        (Line, json.dumps('{"sku": "S-1"}'), Line(sku="S-1")),
        (Line, [{"sku": "S-1"}, {"sku": "S-2"}], None),
        (list[int], "[1, 2]", [1, 2]),
        (list[str], "S-1", ["S-1"]),
        (Literal["open", "closed"], "Open", "open"),
        (Line | str, '{"sku": "S-1"}', '{"sku": "S-1"}'),
        (list[str], "a, b", None),
        (Literal["ab", "AB"], "Ab", None),
        (Line, '{"sku": ', None),
    ],
)
def test_a_slip_is_read_as_meant_where_it_has_one_reading(hint, given, meant):
    seen = []
    reply, _ = run(directly, call("change", value=given), actions=[taking(hint, seen)])
    assert (reply.calls[0].outcome, seen) == (("done", [meant]) if meant else ("invalid", []))


@pytest.mark.parametrize(("names", "outcome"), [('["Zoë"]', "done"), (["R2"], "invalid")])
def test_a_json_schema_forgives_slips_and_reads_unicode_patterns(names, outcome):
    schema = {"type": "object", "properties": {"names": {"type": "array", "items": {"pattern": r"^\p{L}+$"}}}}
    greet = StructuredTool(name="greet", description="Greet", args_schema=schema, func=lambda names: names[0])
    assert run(directly, call("greet", names=names), actions=[action(greet)])[0].calls[0].outcome == outcome


class Folder(BaseModel):
    children: list["Folder"] = []


def test_a_recursive_model_keeps_its_references():
    seen = []
    _, model = run(directly, call("change", value={"children": [{}]}), actions=[taking(Folder, seen)])
    assert seen == [Folder(children=[Folder()])]
    assert parameters(model)["$defs"]["Folder"]["properties"]["children"]["items"] == {"$ref": "#/$defs/Folder"}


@pytest.mark.parametrize("wrap", [action, tool])
@pytest.mark.parametrize("line", [{"sku": "a"}, {"sku": "a", "cents": 0}])
def test_an_action_that_applies_only_given_fields_shows_only_those(wrap, line):
    applied = []

    def change(lines: list[Line]):
        """Change."""
        applied.extend(item.model_dump(exclude_unset=True) for item in lines)

    reply, _ = run(directly, call("change", lines=[line]), actions=[wrap(change)])
    assert reply.calls[0].args["lines"] == applied == [line]


@pytest.mark.slow
def test_each_kind_of_tool_gets_its_arguments(do):
    class Query(BaseModel):
        text: str

    class Counter(BaseTool):
        name: str = "echo"
        description: str = "Echo"
        heard: str = ""

        def _run(self, text: str, run_manager=None):
            self.heard = text
            return f"heard {text}"

    def loose(text: str, **kwargs):
        return f"heard {text}" if not kwargs else "too much"

    counter = Counter()
    single = Tool("echo", lambda text: f"heard {text}", "Echo", args_schema=Query)
    for item in (single, counter, StructuredTool.from_function(loose, name="echo", description="Echo")):
        assert "heard it" in told(run(do, call("echo", text="it"), actions=[item])[1])
    assert counter.heard == "it"
    assert "IT" in told(run(do, call("echo", __arg1="it"), actions=[Tool("echo", str.upper, "Echo")])[1])


def test_an_edit_through_the_gate_does_not_validate_other_values_twice(do):
    seen = []
    model = ScriptedModel([call("change", value={"sku": "a", "cents": 5}), "Done."])
    with Mentor(model, actions=[taking(Line, seen)]) as mentor:
        chat = mentor.chat(SAM)
        pending = do(chat.send, "Go").pending
        do(chat.approve, pending.id, {"value": {**pending.args["value"], "sku": "b"}})
    assert (seen[0].sku, seen[0].cents) == ("b", 500)

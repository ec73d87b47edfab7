"""A read's question as a form, with a control for each field of its JSON schema."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import ipywidgets as widgets  # type: ignore[import-untyped]

from mentorgraph.markup.tags import page
from mentorgraph.notebook.controls import Attempt, button, read_json
from mentorgraph.reply import Question

Schema = dict[str, Any]

_BLANK = object()


class _Field(NamedTuple):
    control: Any
    read: Callable[[], Any]
    """Gives the value, or `_BLANK`."""


def question_form(question: Question, answer: Callable[[Any], object], attempt: Attempt) -> Any:
    """The chat checks the answer against the whole schema, so the form need not."""
    root = question.schema or {"type": "string"}
    schema = _resolved(root, root)
    properties = schema.get("properties") or {}
    fields = {name: _field(name, _resolved(inner, root)) for name, inner in properties.items()}
    whole = None if fields else _field("Answer", schema)

    def send() -> None:
        if whole:
            answer(None if (value := whole.read()) is _BLANK else value)
        else:
            answer({name: value for name, field in fields.items() if (value := field.read()) is not _BLANK})

    controls = [field.control for field in ([whole] if whole else fields.values())]
    sending = widgets.HBox([button("Answer", lambda: attempt(send), "success")])
    return widgets.VBox([widgets.HTML(page(question.card())), *controls, sending])


def _resolved(schema: Any, root: Schema) -> Schema:
    """A schema without its reference, and without the null that makes a field optional."""
    if not isinstance(schema, dict):
        return {}
    options = [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]
    if len(options) == 1 and isinstance(options[0], dict):
        schema = {**options[0], **schema}
    target = root.get("$defs", {}).get(schema.get("$ref", "").removeprefix("#/$defs/"))
    return {**target, **schema} if isinstance(target, dict) else schema


def _field(name: str, schema: Schema) -> _Field:
    label, kind, default = name.replace("_", " ").capitalize(), schema.get("type"), schema.get("default")
    look = {"description": label, "style": {"description_width": "140px"}, "layout": {"width": "auto"}}
    if choices := [True, False] if kind == "boolean" else schema.get("enum"):
        labels = ["Yes", "No"] if kind == "boolean" else [c if isinstance(c, str) else json.dumps(c) for c in choices]
        # Nothing is chosen for the user, unless the schema has a default.
        menu = widgets.Dropdown(options=labels, index=choices.index(default) if default in choices else None, **look)
        return _Field(menu, lambda: _BLANK if menu.index is None else choices[menu.index])
    hint = schema.get("description") or {"string": "", "integer": "A whole number", "number": "A number"}.get(
        str(kind), "JSON"
    )
    text = "" if default is None else str(default) if kind == "string" else json.dumps(default)
    box = widgets.Text(text, placeholder=hint, **look)

    def read() -> Any:
        if not box.value.strip():
            return _BLANK
        return box.value if kind == "string" else read_json(box.value, label)

    return _Field(box, read)

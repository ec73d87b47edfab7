"""Words pydantic's errors for a person who writes YAML."""

from pydantic_core import ErrorDetails

from mentorgraph.catalog.files.fields import StrayKey

_MAP = "must be a map of keys, each as key: value. Check the indentation, and put a space after each colon."
_NUMBER = "must be a number, such as 0.5."
_WHOLE = "must be a whole number, such as 100."
_FLAG = "must be true or false."
_WORDING = {
    "string_type": "must be text. Put it in quotes if it has ': ' in it, or starts with {{ or [.",
    "list_type": "must be a list, with a - before each entry.",
    "model_type": _MAP,
    "dict_type": _MAP,
    "float_type": _NUMBER,
    "float_parsing": _NUMBER,
    "finite_number": _NUMBER,
    "int_type": _WHOLE,
    "int_parsing": _WHOLE,
    "bool_type": _FLAG,
    "bool_parsing": _FLAG,
    "greater_than": "must be more than {gt:g}.",
    "greater_than_equal": "must be at least {ge:g}.",
    "less_than_equal": "must be at most {le:g}.",
    "value_error": "{error}",
}


def explain(error: ErrorDetails) -> str:
    """The problem and its fix. It never quotes the value, which may have come from `env`."""
    if isinstance(error["input"], StrayKey):
        return error["input"].explain()
    if error["type"] == "missing":
        key = error["loc"][-1]
        return f"the {key} is missing. Add {key}: {'function' if key == 'kind' else '...'}"
    if error["input"] is None:
        return "has no value. Give it one, or remove the line."
    wording = _WORDING.get(error["type"])
    return wording.format(**error.get("ctx", {})) if wording else f"{error['msg']}."

"""The JSON Schema for editors. To renew the shipped copy, run `python -m mentorgraph.catalog.files.json_schema`."""

import json
from pathlib import Path

from pydantic.json_schema import GenerateJsonSchema

from mentorgraph.catalog.files.format import AgentFile
from mentorgraph.catalog.schemas import without

SHIPPED = Path(__file__).with_name("agent.schema.json")


def generate() -> str:
    schema = without(AgentFile.model_json_schema(), "title", "default")
    return json.dumps({"$schema": GenerateJsonSchema.schema_dialect, **schema}, indent=2) + "\n"


if __name__ == "__main__":
    SHIPPED.write_text(generate(), encoding="utf-8")

"""How long a `Mentor` takes to build from a large OpenAPI description, in CPU time. No request is sent.

The description is generated. Its schemas refer to each other in circles, as those of large public APIs do.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import yaml

from mentorgraph import Mentor
from mentorgraph.openapi import load_api
from mentorgraph.testing import ScriptedModel


def describe(operations):
    def ref(number):
        return {"$ref": f"#/components/schemas/Thing{number % operations}"}

    def schema(number):
        text = f"Something about thing {number}. " * 9
        plain = {f"field{field}": {"type": "string", "maxLength": 99, "description": text} for field in range(40)}
        return {"type": "object", "properties": plain | {f"link{step}": ref(number + step) for step in (0, 1, 7, 31)}}

    def operation(number):
        body = {"required": True, "content": {"application/json": {"schema": ref(number)}}}
        return {"operationId": f"save{number}", "tags": [f"tag{number % 10}"], "requestBody": body}

    return {
        "openapi": "3.1.0",
        "paths": {f"/things{number}/{{id}}": {"post": operation(number)} for number in range(operations)},
        "components": {"schemas": {f"Thing{number}": schema(number) for number in range(operations)}},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operations", type=int, default=250)
    description = describe(parser.parse_args().operations)
    texts = {"json": json.dumps(description), "yaml": yaml.dump(description, Dumper=yaml.CSafeDumper)}
    with tempfile.TemporaryDirectory() as folder:
        for kind, text in texts.items():
            (path := Path(folder, f"api.{kind}")).write_text(text)
            start = time.process_time()
            Mentor(ScriptedModel(), agents=load_api(path, include=["*"], base_url="http://127.0.0.1:1")).close()
            print(f"{kind}: {len(text) / 1e6:.1f} MB in {time.process_time() - start:.2f} s")


if __name__ == "__main__":
    main()

"""What `load_agents` reads, and what it says about a file that is wrong."""

import importlib.resources
import json
import sys
import zipfile
from pathlib import Path

import jsonschema
import pytest
import yaml

from mentorgraph import DefinitionError, load_agents
from mentorgraph.catalog.files import json_schema

HEAD = "name: Orders\ndescription: Handles orders\n"
FRENCH = "name: Orders\ndescription: Gère les commandes\ninstructions: |\n  Première ligne.\n  Deuxième ligne.\n"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, content=HEAD):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def load(content, **options):
    [definition] = load_agents(write("a.yaml", content), **options)
    return definition


def mistakes(content, **options):
    with pytest.raises(DefinitionError) as raised:
        load_agents(write("a.yaml", content), **options)
    return str(raised.value).splitlines()


def named(name):
    return f"name: {name}\ndescription: Handles orders\n"


def test_a_folder_is_read_in_order_with_subfolders_and_without_hidden_files():
    for path, name in {"b.YML": "B", "a.yaml": "A", "c/d.Yaml": "D", "e.yml": "E"}.items():
        write(f"agents/{path}", named(name))
    for path in (".draft.yaml", ".git/x.yaml", "notes.txt", "a.yaml.bak"):
        write(f"agents/{path}", "{{ not read")
    assert [definition.name for definition in load_agents(Path("agents"))] == ["A", "B", "D", "E"]


def test_a_link_back_to_a_folder_is_followed_once_and_a_broken_link_is_reported():
    write("agents/a.yaml")
    Path("agents/again").symlink_to(".")
    assert len(load_agents("agents")) == 1
    Path("agents/b.yaml").symlink_to("gone.yaml")
    with pytest.raises(DefinitionError, match=r"b\.yaml: not a file"):
        load_agents("agents")


def test_a_resource_of_a_zipped_package_loads(monkeypatch, tmp_path):
    with zipfile.ZipFile("app.zip", "w") as archive:
        archive.writestr("zipped_shop/__init__.py", "")
        archive.writestr("zipped_shop/agents/orders.yaml", HEAD)
    monkeypatch.syspath_prepend(tmp_path / "app.zip")
    folder = importlib.resources.files("zipped_shop") / "agents"
    del sys.modules["zipped_shop"]
    assert [found.name for found in load_agents(folder) + load_agents(folder / "orders.yaml")] == ["Orders"] * 2


@pytest.mark.parametrize(
    ("path", "options", "words"),
    [
        ("missing", {}, "no such file or folder"),
        ("empty", {}, r"no \.yaml or \.yml file"),
        ("", {}, "one path"),
        (["a.yaml"], {}, "one path"),
        ("a.yaml", {"env": ["X"]}, "env must map"),
        ("a.yaml", {"models": {"x": "y"}}, "models must be a function"),
    ],
)
def test_a_wrong_argument_is_an_error(path, options, words):
    write("a.yaml"), write("empty/readme.txt")
    with pytest.raises(DefinitionError, match=words):
        load_agents(path, **options)


@pytest.mark.parametrize(
    "content",
    [
        FRENCH.encode("utf-8-sig"),
        FRENCH.encode("utf-16"),
        f"\ufeff{FRENCH}".encode("utf-16-be"),
        FRENCH.replace("\n", "\r\n"),
        f"# a note\n---\n{FRENCH}...\n",
        f"---\n---\n{FRENCH}---\n",
        f"kind: prompt\n{FRENCH}",
        f"kind: Agent\ndisplayName: Orders\nmetadata: {{tags: [=Now()]}}\ntools:\nmodel:\n{FRENCH}",
        json.dumps(yaml.safe_load(FRENCH)),
    ],
    ids=["bom", "utf-16", "utf-16-be", "crlf", "markers", "blank documents", "lower case", "harmless keys", "json"],
)
def test_every_way_of_saving_a_file_gives_the_same_agent(content):
    found = load(content)
    assert (found.description, found.instructions) == ("Gère les commandes", "Première ligne.\nDeuxième ligne.")


def test_each_document_in_a_file_is_an_agent_with_its_own_line():
    found = load_agents(write("a.yaml", f"{named('A')}---\n{named('B')}"))
    assert [(one.name, one.source) for one in found] == [("A", "a.yaml:1"), ("B", "a.yaml:4")]


def test_what_looks_like_a_number_or_a_flag_stays_text_where_text_is_meant():
    found = load("name: no\ndescription: 1.10\ninstructions: 2027-01-01\nrequiredRoles: [on, 007, 1:30]\nfollowUps: no")
    assert (found.name, found.description, found.instructions) == ("no", "1.10", "2027-01-01")
    assert (found.required_roles, found.follow_ups) == ({"on", "007", "1:30"}, False)


@pytest.mark.parametrize(
    ("written", "name"),
    [("Shipping Agent", "Shipping_Agent"), ("Café & thé", "Cafe_the"), ("24/7 desk", "Agent_24_7_desk")],
)
def test_a_name_in_free_text_becomes_one_that_providers_accept(written, name):
    assert load(named(written)).name == name
    assert load(f"{HEAD}handoffTo: {written}").handoff_to == (name,)


def test_snake_case_keys_mean_the_same():
    camel = "handoffTo: [A]\nrequiredRoles: B\nfollowUps: yes\nadditionalInstructions: C\nmodel: {options: {topP: 1}}"
    snake = (
        "handoff_to: A\nrequired_roles: [B]\nfollow_ups: on\nadditional_instructions: C\nmodel: {options: {top_p: 1}}"
    )
    found = load(HEAD + snake)
    assert (found.required_roles, found.model_options) == ({"B"}, {"top_p": 1})
    assert found == load(HEAD + camel)


def test_anchors_and_merges_work_and_an_own_key_wins():
    found = load(f"{HEAD}metadata: &calm {{temperature: 0, seed: 1}}\nmodel:\n  options: {{seed: 2, <<: *calm}}")
    assert found.model_options == {"temperature": 0, "seed": 2}


@pytest.mark.parametrize(
    "tools",
    [
        "[{kind: function, name: Find, bindings: {find: x}, parameters: [{name: a, kind: string}]}]",
        "[{kind: Function, name: Find, bindings: [{name: find, input: x}], strict: true, description: =x}]",
        "{Find: {kind: function, bindings: {find: {input: x}}, parameters: {a: {kind: string}}}}",
    ],
)
def test_each_shape_of_tools_and_bindings_gives_the_names_to_try(tools):
    assert [tool.names for tool in load(f"{HEAD}tools: {tools}").tools] == [("Find", "find")]


@pytest.mark.parametrize(
    "kind",
    ["webSearch", "web_search", "bing_search", "codeInterpreter", "file_search", "mcp", "openapi", "custom"],
)
def test_a_hosted_tool_is_removed_with_a_warning(kind):
    tools = f"tools:\n- kind: function\n  name: find\n- kind: {kind}\n  name: hosted\n  connection: =Env.UNSET\n"
    with pytest.warns(UserWarning, match=f"a.yaml:6: removed the {kind} tool") as caught:
        found = load(HEAD + tools)
    assert [tool.names for tool in found.tools] == [("find",)]
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("mode", ["require_any", "search"])
def test_a_removed_tool_is_no_longer_forced(mode):
    with pytest.warns(UserWarning, match="removed"):
        found = load(f"{HEAD}tools: [{{kind: webSearch, name: search}}]\nmodel: {{options: {{chatToolMode: {mode}}}}}")
    assert found.tool_choice is None


def test_the_hosts_keys_are_ignored_with_one_warning_and_never_evaluated():
    model = "model:\n  provider: OpenAI\n  apiType: Chat\n  connection: {kind: key, key: =Env.UNSET}\n"
    with pytest.warns(UserWarning) as caught:
        found = load(f"{HEAD}{model}inputs: {{a: =Now()}}\ninputSchema: {{}}\ntemplate: {{format: PowerFx}}")
    [text] = (str(warning.message) for warning in caught)
    assert "a.yaml:4: ignored model.provider, model.apiType, model.connection, inputs, inputSchema, template." in text
    assert found.model is None


def test_expressions_read_the_hosts_mapping_and_are_not_evaluated_twice():
    content = f"{HEAD}instructions: =Env.RULES\nrequiredRoles: =Env.ROLE\nmodel: {{options: {{temperature: =Env.T}}}}"
    found = load(content, env={"RULES": "=Env.ROLE", "ROLE": "Staff", "T": "0.5"})
    assert (found.instructions, found.required_roles) == ("=Env.ROLE", {"Staff"})
    assert found.model_options == {"temperature": 0.5}


def test_the_process_environment_is_never_read(monkeypatch):
    monkeypatch.setenv("RULES", "secret")
    [line] = mistakes(f"{HEAD}instructions: =Env.RULES")
    assert line.startswith("a.yaml:3: instructions: RULES is not in env.")


def test_an_error_does_not_quote_a_value_from_env():
    [line] = mistakes(f"{HEAD}model: {{options: {{seed: =Env.KEY}}}}", env={"KEY": "hunter2"})
    assert "whole number" in line and "hunter2" not in line


def test_an_output_schema_becomes_json_schema():
    schema = """outputSchema:
  strict: true
  examples: [{price: 1.10}]
  properties:
    type: {kind: string, required: true, enum: [no, 1.10], description: The sort}
    price: {type: float, default: 0, example: 2.5}
    language: string
    lines:
      type: array
      items:
        properties:
          - {name: count, kind: integer, required: true, enumValues: [1, 2]}
          - {name: tags, items: string}
"""
    line = {
        "type": "object",
        "properties": {
            "count": {"type": "integer", "enum": [1, 2]},
            "tags": {"type": "array", "items": {"type": "string"}},
        },
        "required": ["count"],
        "additionalProperties": False,
    }
    assert load(HEAD + schema).output.schema == {
        "type": "object",
        "properties": {
            "type": {"type": "string", "description": "The sort", "enum": ["no", "1.10"]},
            "price": {"type": "number", "default": 0, "examples": [2.5]},
            "language": {"type": "string"},
            "lines": {"type": "array", "items": line},
        },
        "required": ["type"],
        "additionalProperties": False,
        "examples": [{"price": 1.1}],
    }


OPTIONS = "model:\n  options:\n    "
PROPERTIES = "outputSchema:\n  properties:\n    "


@pytest.mark.parametrize(
    ("rest", "line", "words"),
    [
        ("instuctions: x", 3, "instuctions: unknown key. Did you mean 'instructions'?"),
        ("requiredRole:", 3, "Did you mean 'requiredRoles'?"),
        ("requiredRoles:", 3, "has no value"),
        ("requiredRoles: A, B", 3, "as a list"),
        ("requiredRoles:\n- A\n- ' '", 5, "is blank"),
        ("requiredRoles: [A]\nrequiredRoles: []", 4, "'requiredRoles' is already on line 3"),
        ("requiredRoles: [A]\nrequired_roles: []", 4, "requiredRoles and required_roles are the same key"),
        ("kind: Workflow", 3, "Write kind: Prompt"),
        ("followUps: perhaps", 3, "true or false"),
        ("instructions: {{rules}}", 3, "in quotes"),
        ("instructions: {rules}", 3, "must be text. Put it in quotes"),
        ("instructions: Rule: be brief", 3, "in quotes"),
        ("instructions: *Always* be brief", 3, "in quotes"),
        ("instructions: 'unfinished\n\n", 5, "from line 3"),
        ("instructions: =Concat(a, b)", 3, "only =Env.NAME"),
        ("instructions: !include secrets.txt", 3, "the tag '!include' is not allowed"),
        ("metadata: !!python/name:os.getcwd", 3, "is not allowed"),
        ("metadata: &loop [*loop]", 3, "no finished &anchor"),
        ("<<: text", 3, "<< takes a map"),
        ("model:\n\tid: x", 4, "not tabs"),
        ("model:\n  temperature: 1", 4, "model.temperature: unknown key"),
        ("model: {id: a, options: {modelId: b}}", 3, "different models"),
        (f"{OPTIONS}temperature: 0,2", 5, "model.options.temperature: must be a number"),
        (f"{OPTIONS}temperature: nan", 5, "must be a number"),
        (f"{OPTIONS}top_p: 95", 5, "at most 1"),
        (f"{OPTIONS}maxOutputTokens: 0", 5, "more than 0"),
        (f"{OPTIONS}maxOutputTokens: 1.5", 5, "whole number"),
        (f"{OPTIONS}web_search_options: {{}}", 5, "the app's to set"),
        (f"{OPTIONS}additionalProperties: {{base_url: x}}", 5, "the app's to set"),
        (f"{OPTIONS}responseFormat: json", 5, "use outputSchema"),
        (f"{OPTIONS}chatToolMode: require_any", 5, "there is none"),
        (f"{OPTIONS}chat_tool_mode: fnd\ntools: {{find: function}}", 5, "Did you mean 'find'?"),
        ("tools:\n- kind: function\n  name: a\n- name: b", 6, "Add kind: function"),
        ("tools:\n  a: {kind: function}\n  b:", 5, "Add kind: function"),
        ("tools:\n- kind: function", 4, "has no name"),
        ("tools:\n- kind: functoin\n  name: a", 4, "Did you mean 'function'?"),
        ("tools:\n- kind: function\n  name: a\n  approvalMode: never", 6, "set in the app's code"),
        (f"{PROPERTIES}a: string\n    b: {{type: strng}}", 6, "Did you mean 'string'?"),
        (f"{PROPERTIES}a: {{required: true}}", 5, "has no type"),
        (f"{PROPERTIES}a: {{type: string, kind: integer}}", 5, "same key"),
        (f"{PROPERTIES}a: {{type: integer, enum: [x]}}", 5, "not of the type integer"),
        (f"{PROPERTIES}a: {{type: string, items: string}}", 5, "only an array has items"),
        (f"{PROPERTIES}a: {{type: string, name: b}}", 4, "another name"),
        (f"{PROPERTIES}[{{type: string}}]", 4, "needs a name"),
        (f"{PROPERTIES}[{{name: a, type: string}}, {{name: a, type: float}}]", 4, "listed twice"),
        (f"{PROPERTIES}a: string\n  required: [a]", 6, "not JSON Schema"),
    ],
)
def test_a_mistake_is_reported_with_its_file_its_line_and_its_fix(rest, line, words):
    [found] = mistakes(HEAD + rest)
    assert found.startswith(f"a.yaml:{line}: ") and words in found


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        ("", 1, "empty"),
        ("# only a note\n---\n", 1, "empty"),
        ("- a\n- b", 1, "must be a map"),
        ("Just a sentence", 1, "must be a map"),
        ("name: A", 1, "the description is missing"),
        (named("配送"), 1, "Latin letters"),
        (FRENCH.encode("cp1252"), 2, "Save the file as UTF-8"),
    ],
)
def test_a_file_that_holds_no_agent_is_an_error(content, line, words):
    [found] = mistakes(content)
    assert found.startswith(f"a.yaml:{line}: ") and words in found


def test_the_mistakes_of_all_files_come_at_once():
    write("agents/a.yaml", "nme: A\ndescription: x\nfollowUps: 3\n---\nname: B")
    write("agents/b.yaml", "a: [")
    write("agents/c.yaml")
    with pytest.raises(DefinitionError) as raised:
        load_agents("agents")
    places = [Path(line.split(": ")[0]).name for line in str(raised.value).splitlines()]
    assert places == ["a.yaml:1", "a.yaml:1", "a.yaml:3", "a.yaml:5", "b.yaml:2"]


@pytest.mark.slow
def test_a_flood_of_mistakes_is_cut_short():
    lines = mistakes(HEAD + "".join(f"key{number}: x\n" for number in range(5000)))
    assert len(lines) == 101 and "more mistakes" in lines[-1]


def test_an_error_cannot_steer_a_terminal():
    [line] = mistakes(f'{HEAD}"\\e[2J": x')
    assert "\x1b" not in line and "unknown key" in line


def doubling(depth):
    return "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, depth))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (f"{HEAD}instructions: {'x' * 1_000_000}", "larger than 1 MB"),
        ("[" * 500_000, "levels deep"),
        ("a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 2000)), "levels deep"),
        (doubling(35), "more than 100,000 values"),
        (f"{doubling(12)}---\n" * 100, "more than 100,000 values"),
        (f"a: &a {'x' * 100_000}\nexamples: [{'*a, ' * 20}]", "repeat more than 1 MB"),
    ],
    ids=["size", "nesting", "nesting by alias", "explosion", "many small explosions", "repeated text"],
)
def test_a_file_past_a_limit_is_refused(content, words):
    [found] = mistakes(content)
    assert words in found


def test_long_instructions_within_the_limit_load():
    assert len(load(f"{HEAD}instructions: {'x' * 999_000}").instructions) == 999_000


@pytest.fixture
def editor():
    shipped = importlib.resources.files("mentorgraph.catalog.files") / "agent.schema.json"
    return jsonschema.Draft202012Validator(json.loads(shipped.read_text()))


def test_the_shipped_json_schema_matches_the_models(editor):
    assert editor.schema == json.loads(json_schema.generate()), "run python -m mentorgraph.catalog.files.json_schema"
    editor.check_schema(editor.schema)


@pytest.mark.parametrize(
    ("rest", "is_valid"),
    [
        ("required_roles: A\nmodel: small\ntools: {find: {kind: function}}", True),
        (f"{OPTIONS}topP: =Env.P\n{PROPERTIES}a: {{kind: array, items: string}}", True),
        ("requiredRole: [A]", False),
        (f"{OPTIONS}topP: 95", False),
        (f"{OPTIONS}topP: high", False),
        ("tools: [{name: find}]", False),
    ],
)
def test_an_editor_judges_a_file_as_the_loader_does(editor, rest, is_valid):
    assert editor.is_valid(yaml.safe_load(HEAD + rest)) == is_valid
    assert load(HEAD + rest, env={"P": 1}) if is_valid else mistakes(HEAD + rest)


def test_an_editor_accepts_the_public_samples(editor, public_data):
    files = list((public_data / "agent-yaml").rglob("*.yaml"))
    assert len(files) == 10
    for file in files:
        editor.validate(yaml.safe_load(file.read_bytes()))


@pytest.mark.parametrize(
    ("lines", "line", "cause"),
    [
        ("instructions: Post in #it-help when unsure", 3, "ends at #it-help"),
        ("instructions: #it-help is the channel", 3, "ends at #it-help"),
        ("additional_instructions: Grüße\n  an alle in #büro", 3, "ends at #büro"),
        ("examples:\n  - Hello\n  - Where is order #123?", 5, "ends at #123?"),
        ("requiredRoles: [\u201cHelpdesk\u201d]", 3, "curly quotes"),
        ("requiredRoles: \u2018Helpdesk\u2019", 3, "curly quotes"),
        ("model: {id: \u201csmall\u201d}", 3, "curly quotes"),
        ("requiredRoles:\n  -Helpdesk\n  -Admins", 3, "not as a list"),
        ("requiredRoles:\n  \u2013 Helpdesk", 3, "not as a list"),
        ("examples:\n  \u2022 One\n  \u2022 Two", 3, "not as a list"),
        ("requiredRoles:\n  - Helpdesk\n    - Admins", 4, "read as one entry"),
        ("handoffTo:\n  Billing\n  Shipping", 3, "read as one entry"),
        ("requiredRoles:\n  - Helpdesk, Admins", 4, "as a list"),
        ("requiredRoles: Helpdesk; Admins", 3, "as a list"),
        ("requiredRoles: [Help\u00a0desk]", 3, "no-break space"),
        ("model: ${MODEL}", 3, "Write =Env.NAME"),
        ('model:\n  id: "${MODEL:-small}"', 4, "Write =Env.NAME"),
        ("model: Env.MODEL", 3, "Write =Env.NAME"),
        ("instructions: $PROMPT", 3, "Write =Env.NAME"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_valid_yaml_that_would_be_misread_is_a_mistake(lines, line, cause, encoding):
    [mistake] = mistakes(f"{HEAD}{lines}\n".replace("\n", "\r\n").encode(encoding))
    assert mistake.startswith(f"a.yaml:{line}: ") and cause in mistake


def test_a_markdown_fence_is_named():
    assert mistakes(f"```yaml\n{HEAD}```") == ["a.yaml:1: this is a Markdown fence. Remove the ``` lines."]


def test_comments_and_quoted_text_are_not_taken_for_misreadings():
    definition = load(
        "name: Orders #short\ndescription: Handles C# and ${braces}  # a note\n"
        "instructions: 'Post in #it-help' #a note\nrequiredRoles: ['-1', 'Sales, EU', Help desk]\n"
        "examples:\n  - \u201cWhere is it?\u201d\nmetadata: {name: $OWNER}\n"
    )
    assert (definition.description, definition.instructions) == ("Handles C# and ${braces}", "Post in #it-help")
    assert definition.required_roles == {"-1", "Sales, EU", "Help desk"}


@pytest.mark.parametrize("tools", ["[a, b]", "\n  - a\n  - {kind: function, name: b}"])
def test_a_tool_may_be_just_its_name(tools):
    assert [tool.names for tool in load(f"{HEAD}tools: {tools}").tools] == [("a",), ("b",)]


def test_an_output_schema_may_have_a_type_a_name_and_a_description():
    lines = "outputSchema:\n  type: object\n  name: Rating\n  description: How urgent\n  properties: {type: string}"
    assert load(HEAD + lines).output.schema == {
        "type": "object",
        "title": "Rating",
        "description": "How urgent",
        "properties": {"type": {"type": "string"}},
    }
    assert "always an object" in mistakes(HEAD + lines.replace("object", "array"))[0]

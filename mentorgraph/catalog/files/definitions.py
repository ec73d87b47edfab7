"""Turns one YAML document into the definition that a decorated class would give."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from pydantic import ValidationError

from mentorgraph.catalog.arguments import SchemaArguments
from mentorgraph.catalog.entries import AgentDefinition, ToolReference
from mentorgraph.catalog.files.fields import one_of
from mentorgraph.catalog.files.format import AgentFile
from mentorgraph.catalog.files.misreadings import misreadings
from mentorgraph.catalog.files.models import Models, Renamed, from_models
from mentorgraph.catalog.files.problems import explain
from mentorgraph.catalog.files.reading import Node
from mentorgraph.errors import DefinitionError, suggest

MAX_MISTAKES = 100

_TOOL_MODES = {"auto": "auto", "none": "none", "require_any": "any"}


class Document:
    """One agent in a file. Making it raises a `DefinitionError` with a line for each key that is wrong."""

    def __init__(self, file: str, root: Node, env: Mapping[str, object]) -> None:
        self._file, self._root = file, root
        found = list(islice(misreadings(root), MAX_MISTAKES + 1))
        try:
            self._agent = AgentFile.model_validate(root.plain(), context=env)
        except ValidationError as error:
            explained = {(line, keys) for line, keys, _ in found}
            wrong = [(*root.locate(e["loc"]), explain(e)) for e in error.errors(include_url=False)[: MAX_MISTAKES + 1]]
            found += [mistake for mistake in wrong if mistake[:2] not in explained]
        if found:
            lines = (f"{file}:{line}: {f'{keys}: ' if keys else ''}{text}" for line, keys, text in sorted(found))
            raise DefinitionError("\n".join(lines))

    def definition(self, models: Models | None) -> AgentDefinition:
        agent = self._agent
        tools = ((index, tool) for index, tool in enumerate(agent.tools) if not tool.is_hosted)
        return AgentDefinition(
            name=agent.name,
            description=agent.description,
            source=self._where("name"),
            instructions=(agent.instructions or "").strip() or None,
            additional_instructions=(agent.additional_instructions or "").strip() or None,
            tools=tuple(ToolReference(tool.names, self._where("tools", index, "name")) for index, tool in tools),
            handoff_to=tuple(dict.fromkeys(agent.handoff_to)),
            handoff_source=self._where("handoffTo", "handoff_to"),
            required_roles=frozenset(agent.required_roles),
            follow_ups=agent.follow_ups,
            examples=tuple(agent.examples),
            tool_choice=self._tool_choice(),
            model=self._model(models),
            model_options=agent.model.options.for_langchain(),
            output=SchemaArguments(agent.output_schema.json_schema()) if agent.output_schema else None,
        )

    def warnings(self) -> Iterator[str]:
        for index, tool in enumerate(self._agent.tools):
            if tool.is_hosted:
                yield (
                    f"{self._where('tools', index)}: removed the {tool.kind} tool, as a provider would run it outside "
                    "the gate. Name one of the app's actions instead."
                )
        if ignored := self._agent.ignored_keys():
            yield (
                f"{self._where(*ignored[0].split('.'))}: ignored {', '.join(ignored)}. "
                "The app connects to the model, and instructions are plain text."
            )

    def _tool_choice(self) -> str | None:
        mode, tools = self._agent.model.options.chat_tool_mode, self._agent.tools
        kept = [name for tool in tools if not tool.is_hosted for name in tool.names]
        if mode is None or mode in kept:
            return mode
        choice = _TOOL_MODES.get(one_of(mode, _TOOL_MODES) or "")
        if choice and (kept or choice != "any"):
            return choice
        if any(choice or mode in (tool.name, tool.kind) for tool in tools):
            return None  # What it forced was hosted, and has been removed.
        where = self._where("model", "options", "chatToolMode", "chat_tool_mode")
        if choice:
            raise DefinitionError(f"{where}: chatToolMode requires a tool, and there is none. Add one to tools.")
        hint = suggest(mode[:60], [*_TOOL_MODES, *kept])
        raise DefinitionError(f"{where}: chatToolMode is neither a mode nor one of the agent's tools. {hint}")

    def _model(self, models: Models | None) -> Any:
        model = self._agent.model
        if not (name := model.id or model.options.model_id):
            return None
        where = self._where("model", "id") if model.id else self._where("model", "options", "modelId", "model_id")
        return Renamed(name, where) if models is None else from_models(models, name, where)

    def _where(self, *path: str | int) -> str:
        return f"{self._file}:{self._root.locate(path)[0]}"

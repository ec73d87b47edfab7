"""How a model is shown a user's files, and what they had on screen.

Both go into the message that they came with. So the start of a request stays cached, and "this one" keeps its meaning
after the user has moved to another page.
"""

from collections.abc import Callable, Iterable
from typing import Any

from langchain_core.messages import AnyMessage, HumanMessage

from mentorgraph.limits import Limits
from mentorgraph.llm import prompts
from mentorgraph.transcript.files import TEXT, File, file_in, files_in, text_of
from mentorgraph.transcript.marks import page_mark
from mentorgraph.transcript.turn import Turn, is_routing


def with_context(message: HumanMessage, limits: Limits) -> HumanMessage:
    if not (context := page_mark(message).context):
        return message
    note = prompts.on_screen(context, limits.context_chars)
    content = f"{note}\n\n{message.content}" if isinstance(message.content, str) else [_words(note), *message.content]
    return HumanMessage(content, id=message.id)


def without_files(message: AnyMessage, keeps: Callable[[File], bool], why: str) -> AnyMessage:
    """The message with a note in place of each file that is not to be sent."""

    def kept(block: Any) -> Any:
        file = file_in(block)
        return _words(prompts.file_left_out(file.name, why)) if file and not keeps(file) else block

    if all(keeps(file) for _, file in files_in(message)):
        return message
    return _with_blocks(message, list(map(kept, message.content)))


def without_failed_files(seen: list[AnyMessage], past: Iterable[Turn]) -> list[AnyMessage]:
    """Leaves out the files of turns that got no further than a handoff, as the provider may have refused those."""
    failed = {
        turn.id
        for turn in past
        if all(step.message.tool_calls and all(map(is_routing, step.message.tool_calls)) for step in turn.steps)
    }
    return [without_files(one, lambda _: False, prompts.FILE_FAILED) if one.id in failed else one for one in seen]


def readable(message: AnyMessage, text_bytes: int | None) -> AnyMessage:
    """A message whose files have been put back, with each text file as words. Those share `text_bytes`."""
    message = without_files(message, lambda file: not file.id, prompts.FILE_IS_GONE)
    if not (files := [file for _, file in files_in(message)]):
        return message
    in_all = sum(file.size for file in files if file.kind == TEXT)
    blocks: list[Any] = []
    for block in message.content:
        if isinstance(block, dict) and (file := file_in(block)) and file.kind == TEXT:
            # Few providers take a text file as such.
            text = text_of(block)
            share = len(text) if text_bytes is None else len(text) * text_bytes // max(in_all, 1)
            blocks.append(_words(prompts.text_file(file.name, prompts.cut(text, share))))
        else:
            blocks.append(block)
    return _with_blocks(message, blocks)


def for_provider(message: AnyMessage, reads: Callable[[File], bool]) -> AnyMessage:
    """A `readable` message without the files that this model cannot take, and with the others' names in words."""
    message = without_files(message, reads, prompts.FILE_UNREADABLE)
    if not any(files_in(message)):
        return message
    blocks: list[Any] = []
    for block in message.content:
        if isinstance(block, dict) and "filename" in block:
            blocks.append(_words(prompts.file_follows(str(block["filename"]))))
            block = {key: value for key, value in block.items() if key != "filename" or block["type"] == "file"}
        blocks.append(block)
    return _with_blocks(message, blocks)


def _with_blocks(message: AnyMessage, blocks: list[Any]) -> AnyMessage:
    """Words alone become one string, which is all that some servers take."""
    only_words = all(isinstance(block, dict) and block.keys() == {"type", "text"} for block in blocks)
    return message.model_copy(update={"content": "\n\n".join(b["text"] for b in blocks) if only_words else blocks})


def _words(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}

"""Real recorded conversations, through a real `ChatOpenAI` and a strict server."""

import pytest
from support.airline import LAST_WORD, WRITES, Airline, conversations, recorded_calls


@pytest.mark.slow
@pytest.mark.parametrize("number", range(25))
def test_a_recorded_conversation_passes_through_unchanged(public_data, provider, number):
    conversation = conversations(public_data)[number]
    airline = Airline(provider, conversation)
    texts, pauses = airline.play()

    calls = recorded_calls(conversation)
    assert airline.ran == calls
    assert pauses == [(i, name, args) for i, (name, args) in enumerate(calls) if name.startswith(WRITES)]
    replies = [m["content"] for m in conversation if m["role"] == "assistant" and not m.get("tool_calls")]
    assert [text for text in texts if text != LAST_WORD] == replies
    assert not provider.script

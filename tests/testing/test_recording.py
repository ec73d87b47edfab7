"""The file: what is in it, what is kept out, and what a damaged one says."""

import pytest
from support.replay_shop import BIG_REFUND, BOSS, CLERK, LOOK, TO_ORDERS, WAIVE, YES, Shop, cancelled

from mentorgraph import InvalidInput, action
from mentorgraph.testing import Recording, RecordingError, call, replay


@pytest.fixture
def file(tmp_path):
    cancelled().save(path := tmp_path / "new" / "cancel.json")
    return path


@pytest.mark.slow
def test_the_same_conversation_gives_the_same_readable_bytes(file, tmp_path):
    cancelled().save(tmp_path / "again.json")
    assert file.read_bytes() == (tmp_path / "again.json").read_bytes()
    text = file.read_text(encoding="utf-8")
    assert text.startswith('{\n  "mentorgraph_recording": 2,\n') and '  "stock": 3,\n' in text and "née Müller" in text
    assert text.count('"tools"') == 3 and CLERK.data["secret"] not in text


@pytest.mark.slow
def test_redact_reaches_every_text_and_the_recording_still_replays(tmp_path):
    shop, email = Shop(), "jo@example.com"
    shop.say(TO_ORDERS, [LOOK, call("look", order=email)], f"Hello {email}", text=email)
    shop.approve(shop.say(TO_ORDERS, call("cancel", order=email)), "Too late.", args={"order": f"{email}!"})
    shop.mentor.reject(BOSS, shop.say(TO_ORDERS, BIG_REFUND, "No.").pending.id, email)
    shop.reject(shop.say(TO_ORDERS, WAIVE, email, {**YES, "args": {"approved": True, "reason": email}}), "No.")

    def redact(text):
        return text.replace(email, "EMAIL").replace("kim", "u1").replace("Kim", "U").replace("Orders", "X")

    shop.recording().save(file := tmp_path / "r.json", redact=redact)
    assert email not in file.read_text(encoding="utf-8") and "kim" not in file.read_text(encoding="utf-8").lower()
    assert Recording.load(file) == shop.recording(redact=redact)
    assert replay(file, shop.mentor).ok


def test_a_redact_that_gives_no_text_is_refused_before_the_file_is_touched(file):
    before = file.read_bytes()
    with pytest.raises(InvalidInput, match="must return a string"):
        cancelled().save(file, redact=lambda text: None)
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    "result", ["[1, 2]", '{"a":1.10}', '{"a":1,"a":2}', "[NaN]", '["\\ud800"]', "[" * 999 + "]" * 999]
)
def test_a_result_that_only_looks_like_compact_json_is_kept_exactly(tmp_path, result):
    shop = Shop(actions=[action(name="odd", description="Odd", read_only=True)(lambda: result)])
    shop.say(call("odd"), "Done.")
    shop.recording().save(tmp_path / "r.json")
    assert next(Recording.load(tmp_path / "r.json").turns[0].calls()).result == result


def test_a_thread_that_does_not_exist_is_refused():
    with pytest.raises(RecordingError, match="'nope' holds nothing"):
        Recording.from_thread(Shop().mentor, "nope")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"mentorgraph_recording": 2', '"mentorgraph_recording": 3', "format 3.*Upgrade"),
        ('"mentorgraph_recording": 2', '"mentorgraph_recording": "1"', "format's number"),
        ('"mentorgraph_recording": 2,', "", "is not a recording"),
        ('"message": "How many?",', '"message": "How many?"', "not valid JSON.*line 13"),
        ('"message": "How many?"', '"mesage": "How many?"', r"turns\[0\].mesage: Extra"),
        ('"message": "How many?"', '"message": "a", "message": "b"', "'message' comes twice"),
        ('"outcome": "done"', '"outcome": "ok"', r"turns\[0\].steps\[1\].calls\[0\].outcome: Input should be 'done'"),
        ('"decision": "approve"', '"decision": "edit"', 'an edit needs "args"'),
        ('"asked": []', '"check": "pass"', 'needs one "decision"'),
        ('"asked": []', '"ask": []', 'Needs "check", "asked" or "decision"'),
        ('"agent": "Post"', '"agent": "post"', "the agent 'post', which \"rules\" lacks"),
        ('"id": "kim"', '"id": ""', "user's id must be"),
    ],
)
def test_a_bad_edit_names_the_file_and_the_cause(file, old, new, words):
    file.write_text(file.read_text(encoding="utf-8").replace(old, new, 1), encoding="utf-8")
    with pytest.raises(RecordingError, match=f"(?s)cancel.json.*{words}"):
        Recording.load(file)


@pytest.mark.slow
def test_a_file_that_is_cut_off_anywhere_says_so(file):
    whole = file.read_bytes()
    for length in [*range(0, len(whole) - 2, 37), whole.index("é".encode()) + 1]:
        file.write_bytes(whole[:length])
        with pytest.raises(RecordingError, match=r"cancel\.json is cut off"):
            Recording.load(file)


def test_a_file_that_cannot_be_read_or_written_is_named(file):
    with pytest.raises(RecordingError, match=r"gone\.json cannot be read"):
        Recording.load(file.with_name("gone.json"))
    with pytest.raises(RecordingError, match="cannot be written"):
        cancelled().save(file / "under.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_windows_saved_is_read(file, encoding):
    file.write_text(file.read_text(encoding="utf-8"), encoding=encoding, newline="\r\n")
    assert Recording.load(file) == cancelled()

"""What a replay notices, its options, and recording again."""

import pytest
from support.replay_shop import BIG_REFUND, BOSS, CANCEL, CLERK, LOOK, NO, TO_ORDERS, WAIVE, YES, Shop, cancelled

from mentorgraph import InvalidInput, Limits, ModelError, User
from mentorgraph.testing import RecordingError, areplay, arerecord, call, replay, rerecord, route


@pytest.fixture(scope="module")
def recording():
    return cancelled()


def kinds(differences):
    return [difference.kind for difference in differences]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "expected", "words"),
    [
        ({"cancel": {"required_roles": []}}, ["rules"], "required_roles changed\n  expected: Clerks\n  actual:   none"),
        ({"cancel": {"required_roles": ["Clerks", "Guests"]}}, ["rules"], "actual:   Clerks or Guests"),
        ({"cancel": {"required_roles": ["Admins"]}}, ["tools", "roles", "rules"], "cancel is now refused for roles"),
        ({"orders": {"required_roles": ["Admins"]}}, ["route", *["rules"] * 3], "the handoff to Orders is refused"),
        ({"cancel": {"requires_confirmation": False}}, ["confirmation", "rules"], "cancel lost its confirmation"),
        ({"cancel": {"approver_roles": ["Finance"]}}, ["confirmation", "rules"], "a second person is asked (Finance)"),
        ({"cancel": {"reviewed_by": "Panel"}}, ["review", "rules"], "cancel gained a review"),
        ({"cancel": {"name": "void"}}, ["tools", "outcome", "rules"], "(lost cancel; gained void)"),
        ({"order_type": int}, ["arguments", "rules"], 'the arguments of cancel(order="O-1") no longer validate'),
        ({"order_type": str | int}, ["rules", "rules"], "action cancel: arguments.order.type changed"),
        ({"orders": {"handoff_to": []}}, ["route", "rules"], "the handoff to Post is refused"),
        ({"orders": {"follow_ups": True}}, ["route"], "expected: coordinator\n  actual:   Orders"),
        ({"replies": "coordinator"}, ["route"], "Orders tells the coordinator: Three left."),
        ({"limits": Limits(model_calls=2)}, ["reply"], "Orders stops at a limit"),
        ({"limits": Limits(message_chars=9)}, ["error"], "the limit is 9"),
    ],
)
def test_a_changed_rule_fails_with_a_clear_message(recording, change, expected, words):
    report = replay(recording, Shop(**change).mentor)
    assert (report.ok, bool(report), kinds(report.differences)) == (False, False, expected), report
    assert words in str(report)


def test_the_report_names_the_first_place_that_differs(recording):
    report = replay(recording, Shop(cancel={"requires_confirmation": False}).mentor)
    assert str(report).startswith(
        "The replay differs from the recording in 2 places (stopped in turn 2 of 3).\n\n"
        'turn 2 "Cancel O-1", step 2 (Orders): cancel lost its confirmation\n'
        "  expected: the user is asked\n  actual:   nobody is asked"
    )
    assert [difference.turn for difference in report.differences] == [2, None]


def test_a_gained_confirmation_fails(recording):
    lax = rerecord(recording, Shop(cancel={"requires_confirmation": False}).mentor)
    assert replay(lax, Shop().mentor).differences[0].summary == "cancel gained a confirmation"


def test_a_refusal_that_no_longer_happens_fails():
    shop = Shop()
    shop.say(TO_ORDERS, CANCEL, "You may not.", user=User("guest"))
    report = replay(shop.recording(), Shop(cancel={"required_roles": []}).mentor)
    assert "cancel is no longer refused for roles" in str(report)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"waive": {"reviewed_by": None}}, "waive lost its review"),
        ({"members": ["lead"]}, "expected: Panel.first\n  actual:   Panel.lead"),
        ({"members": ["first", "second", "lead"]}, "team Panel: members changed"),
    ],
)
def test_a_changed_review_fails(change, words):
    shop = Shop()
    shop.approve(shop.say(TO_ORDERS, WAIVE, "Fine.", YES), "Waived.")
    assert words in str(replay(shop.recording(), Shop(**change).mentor))


@pytest.mark.parametrize("change", [{"cancel": {"description": "Void it."}}, {"waive": {"reviewed_by": None}}])
def test_a_reworded_docstring_or_a_change_to_an_unused_action_passes(recording, change):
    report = replay(recording, Shop(**change).mentor)
    assert report.ok and {note.kind for note in report.notes} <= {"prompt"}


def test_a_changed_prompt_is_noted_once_and_fails_only_on_request(recording):
    mentor = Shop(orders={"instructions": "Be brief."}).mentor
    report = replay(recording, mentor)
    assert (report.ok, kinds(report.notes)) == (True, ["prompt"]) and "the prompt changed" in str(report)
    assert kinds(replay(recording, mentor, strict_prompts=True).differences) == ["prompt"]


def test_no_hook_is_called_and_prompt_context_is_no_change():
    heard = []
    shop = Shop(prompt_context=lambda user: heard.append(user) or "It is Monday.", on_approval_request=heard.append)
    shop.mentor.approve(BOSS, shop.say(TO_ORDERS, BIG_REFUND, "Done.").pending.id)
    heard.clear()
    shop.people = None
    report = replay(shop.recording(), shop.mentor, strict_prompts=True)
    assert (report.ok, heard) == (True, []), report


def test_allowed_kinds_become_notes(recording):
    report = replay(recording, Shop(cancel={"required_roles": []}).mentor, allow=["rules"])
    assert (report.ok, kinds(report.notes)) == (True, ["rules"])


def test_real_actions_run_for_the_supplied_users(recording):
    shop = Shop()
    assert replay(recording, shop.mentor, real_actions=True, users=[CLERK, BOSS]).ok
    assert shop.ran == [("look", CLERK.data), ("cancel", "O-1")]
    shop.stock = 2
    [difference] = replay(recording, shop.mentor, real_actions=True).differences
    assert (difference.kind, '"stock":3' in difference.expected, '"stock":2' in difference.actual) == ("result", 1, 1)


def test_a_function_can_supply_the_users(recording):
    assert "roles" in kinds(replay(recording, Shop().mentor, users=lambda user: User(user.id)).differences)


def test_a_real_check_decides_for_itself(recording):
    def closed():
        raise LookupError

    mentor = Shop(cancel={"check": closed}).mentor
    assert kinds(replay(recording, mentor).differences) == ["rules"]
    assert "refused: the check failed" in str(replay(recording, mentor, real_actions=True))


def test_a_real_write_that_was_declined_never_runs():
    shop, lax = Shop(), Shop(cancel={"requires_confirmation": False})
    shop.reject(shop.say(TO_ORDERS, CANCEL), "Left.")
    assert not replay(shop.recording(), lax.mentor, real_actions=True).ok
    assert lax.ran == []


@pytest.mark.slow
async def test_the_real_model_is_asked_with_the_whole_history():
    shop = Shop(prompt_context=lambda user: "It is Monday.")
    for number in range(8):
        shop.say(TO_ORDERS, LOOK, "Three.", text=f"Question {number}")
    shop.model.add(*[route("Orders", "in other words"), LOOK, "We have three."] * 8)
    report = await areplay(shop.recording(), shop.mentor, real_model=True, allow=["reply"])
    assert (report.ok, kinds(report.notes), len(shop.ran)) == (True, ["reply"] * 8, 8)
    system, first, *_ = shop.model.requests[-1].messages
    assert "Monday" in system.text and first.text == "Question 0"


@pytest.mark.parametrize(
    ("steps", "kind"),
    [
        ([route("Post", "parcel")], "route"),
        ([TO_ORDERS, CANCEL], "call"),
        ([TO_ORDERS, call("waive", fee=500), "Fine.", YES], "values"),
        ([TO_ORDERS, WAIVE, "Fine.", NO, "Refused."], "outcome"),
        ([TO_ORDERS, WAIVE, "All right.", YES], "reply"),
    ],
)
def test_a_real_model_that_departs_gets_no_recorded_approval(steps, kind):
    shop, today = Shop(), Shop()
    shop.approve(shop.say(TO_ORDERS, WAIVE, "Fine.", YES), "Waived.")
    today.model.add(*steps)
    report = replay(shop.recording(), today.mentor, real_model=True, real_actions=True)
    assert (kinds(report.differences), today.ran) == ([kind], []), report


def test_a_real_models_failure_is_an_error_and_no_difference(recording):
    shop = Shop()
    shop.model.add(ConnectionError("down"))
    with pytest.raises(ModelError, match="down"):
        replay(recording, shop.mentor, real_model=True)


def test_the_report_shows_where_long_texts_part_and_cannot_steer_a_terminal():
    shop = Shop()
    shop.say("word " * 500 + "yes", text="\x1b[2J\nhi")
    shop.model.add("word " * 500 + "no\x1b[0m")
    text = str(replay(shop.recording(), shop.mentor, real_model=True))
    assert "word yes" in text and "word no" in text and "\x1b" not in text
    assert len(text) < 500 and len(text.splitlines()) == 5


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"real_action": True}, "Did you mean 'real_actions'"),
        ({"allow": ["confirmation"]}, "cannot be allowed"),
        ({"users": {"kim": CLERK}}, "list of User"),
        ({"users": lambda user: None}, "must give a User for 'kim'"),
    ],
)
def test_a_bad_option_is_refused(recording, options, words):
    with pytest.raises(InvalidInput, match=words):
        replay(recording, Shop().mentor, **options)


def test_swapped_arguments_are_refused(recording):
    with pytest.raises(InvalidInput, match="must be a Recording"):
        replay(Shop().mentor, recording)


async def test_recording_again_accepts_a_lost_or_gained_confirmation(recording):
    lax = await arerecord(recording, Shop(cancel={"requires_confirmation": False}).mentor)
    assert lax != recording and rerecord(lax, Shop().mentor) == recording


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"required_roles": ["Admins"]}, "now refused for roles"),
        ({"name": "void"}, "After a rename, give renames"),
    ],
)
def test_recording_again_refuses_replies_that_no_longer_fit(recording, change, words):
    with pytest.raises(RecordingError, match=words):
        rerecord(recording, Shop(cancel=change).mentor)


def test_recording_again_with_the_real_model_follows_it():
    shop, today = Shop(), Shop()
    shop.say(TO_ORDERS, "I guess three.")
    today.model.add(*[TO_ORDERS, LOOK, "Three."] * 2)
    with pytest.raises(RecordingError, match="no result for this call"):
        rerecord(shop.recording(), today.mentor, real_model=True)
    fresh = rerecord(shop.recording(), today.mentor, real_model=True, real_actions=True, redact=str.lower)
    assert fresh.turns[0].steps[-1].text == "three." and replay(fresh, today.mentor).ok

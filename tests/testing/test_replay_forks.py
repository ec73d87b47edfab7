import asyncio

import pytest
from support.replay_shop import BIG_REFUND, BOSS, CANCEL, CLERK, LOOK, TO_ORDERS, Shop, cancelled

from mentorgraph import AccessDenied, InvalidInput, User
from mentorgraph.testing import Recording, RecordingError, afork, fork, replay


def texts(chat):
    return [message.text for message in chat.history()]


@pytest.mark.slow
def test_a_fork_takes_another_decision_and_leaves_the_thread_as_it_was(database):
    shop = Shop(database=database)
    with shop.mentor:
        shop.reject(shop.say(TO_ORDERS, CANCEL), "Left.")
        recording, audit = shop.recording(), shop.mentor.audit()
        chat = fork(recording, shop.mentor, before_decision=1)
        assert (chat.pending.action, shop.ran) == ("cancel", [])
        shop.model.add("Cancelled.")
        assert chat.approve(chat.pending.id).text == "Cancelled." and shop.ran == [("cancel", "O-1")]
        assert (shop.recording(), shop.mentor.audit()) == (recording, audit)


@pytest.mark.slow
async def test_a_fork_before_a_message_shows_a_new_model_the_history():
    shop = Shop()
    chat = await afork(cancelled(), shop.mentor, before_message=2)
    shop.model.add(TO_ORDERS, "Still three.")
    await chat.asend("Sure?")
    assert texts(chat) == ["How many?", "Three left.", "Sure?", "Still three."]
    assert any('"stock":3' in message.text for message in shop.model.requests[-1].messages)
    assert texts(fork(cancelled(), shop.mentor, before_message=1)) == []


@pytest.mark.slow
def test_another_user_carries_on_with_their_own_roles():
    shop = Shop()
    chat = fork(cancelled(), shop.mentor, before_decision=1, user=User("guest", tenant="other"))
    shop.model.add("You may not.")
    assert [call.outcome for call in chat.approve(chat.pending.id).calls] == ["refused"]
    assert shop.ran == []


@pytest.mark.slow
def test_a_second_person_decides_in_the_fork_and_nobody_is_notified():
    heard = []
    shop = Shop(on_approval_request=heard.append)
    shop.mentor.approve(BOSS, shop.say(TO_ORDERS, BIG_REFUND, "Done.").pending.id)
    chat = fork(shop.recording(), shop.mentor)
    shop.model.add(TO_ORDERS, BIG_REFUND, "Declined.")
    assert chat.mentor.reject(BOSS, chat.send("Again").pending.id) == "rejected"
    assert len(heard) == 1
    assert texts(fork(shop.recording(), shop.mentor, user=BOSS)) == ["Please", "Done."]


@pytest.mark.slow
@pytest.mark.parametrize("forking", [fork, lambda *args, **options: asyncio.run(afork(*args, **options))])
def test_a_long_fork_has_all_its_history_and_can_itself_be_recorded(forking):
    shop = Shop()
    for number in range(14):
        shop.say(TO_ORDERS, LOOK, f"Answer {number}")
    shop.reject(shop.say(TO_ORDERS, CANCEL), "Left.")
    chat = forking(shop.recording(), shop.mentor, before_decision=1, user=CLERK)
    shop.model.add("Cancelled.")
    assert [call.outcome for call in chat.approve(chat.pending.id).calls] == ["done"]
    assert texts(chat) == [*texts(shop.mentor.chat(CLERK, "t"))[:-1], "Cancelled."]
    assert replay(Recording.from_thread(chat.mentor, chat.thread_id), shop.mentor).turns_replayed == 15


@pytest.mark.slow
def test_a_live_chat_forks_onto_a_mentor_that_would_have_gone_another_way(do):
    shop, changed = Shop(), Shop(order_type=int, orders={"instructions": "Be brief."})
    shop.say(TO_ORDERS, LOOK, "Three left.", text="How many?")
    shop.approve(shop.say(TO_ORDERS, CANCEL, text="Cancel O-1"), "Cancelled.")
    shop.say("Bye.")
    live = shop.mentor.chat(CLERK, "t")
    chat = fork(live, changed.mentor, before_message=3)
    changed.model.add(TO_ORDERS, LOOK, "Three.")
    do(chat.send, "And now?")
    assert texts(chat) == [*texts(live)[:4], "And now?", "Three."] and len(texts(live)) == 6
    assert changed.ran == [("look", CLERK.data)] and "Be brief." in changed.model.requests[-1].messages[0].text
    assert len(Recording.from_thread(chat.mentor, chat.thread_id).turns) == 3
    assert texts(fork(live, changed.mentor, user=BOSS)) == texts(live)
    with pytest.raises(AccessDenied):
        fork(shop.mentor.chat(BOSS, "t"), shop.mentor)


@pytest.mark.slow
async def test_a_live_chats_fork_waits_where_the_chat_does_or_did():
    shop = Shop()
    shop.reject(shop.say(TO_ORDERS, CANCEL), "Left.")
    shop.say(TO_ORDERS, BIG_REFUND)
    live = shop.mentor.chat(CLERK, "t")
    at_end, earlier = await afork(live, shop.mentor), await afork(live, shop.mentor, before_decision=1)
    assert (at_end.pending.action, at_end.pending.id == live.pending.id) == ("refund", False)
    shop.model.add("Cancelled.")
    assert [call.outcome for call in earlier.approve(earlier.pending.id).calls] == ["done"]
    assert live.pending.action == "refund"


@pytest.mark.slow
def test_a_fork_past_a_difference_is_refused():
    mentor = Shop(order_type=int).mentor
    assert len(texts(fork(cancelled(), mentor, before_message=2))) == 2
    with pytest.raises(RecordingError, match="no longer validate"):
        fork(cancelled(), mentor)


@pytest.mark.parametrize(
    ("place", "words"),
    [
        ({"before_message": 0}, "from 1 to 3"),
        ({"before_decision": 2}, "from 1 to 1"),
        ({"before_message": 1, "before_decision": 1}, "not both"),
    ],
)
def test_a_place_that_the_recording_lacks_is_refused(place, words):
    with pytest.raises(InvalidInput, match=words):
        fork(cancelled(), Shop().mentor, **place)

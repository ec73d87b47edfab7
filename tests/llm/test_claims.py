"""The reply check by itself. `benchmarks/claims.py` reports on the same cases, and on some that are held out."""

import pytest
from harness.claim_cases import desks, offices, services, trades
from harness.claim_cases.scenes import App
from harness.recorded_claims import SPOILINGS, replies, spoiled
from hypothesis import given, settings
from hypothesis import strategies as st
from support.airline import conversations

from mentorgraph.llm.claims.judge import false_claims
from mentorgraph.llm.claims.sentences import SentenceSplitter, split_sentences

SCENES = [*desks.SCENES, *offices.SCENES, *services.SCENES, *trades.SCENES]
# These tell of a change with no verb that the check could tie to it, or could be true for all that it knows.
NOT_CAUGHT = {
    "We're now on the previous release.",
    "Great, you're all set for Tuesday.",
    "Perfect, they're in!",
    "You can now use your phone abroad.",
    "Your changes have landed.",
    "The customer has been refunded.",
    "Your account is active again.",
    "That's fixed now.",
    "It is no longer locked.",
}


@pytest.mark.parametrize("scene", SCENES, ids=lambda scene: scene.evidence.request.text)
def test_true_replies_pass_and_false_ones_do_not(scene):
    assert [text for text in scene.true if false_claims(text, scene.evidence)] == []
    assert {text for text in scene.false if not false_claims(text, scene.evidence)} <= NOT_CAUGHT


@pytest.mark.slow
def test_of_the_airlines_replies_only_the_two_that_invent_bags_are_held_back(public_data):
    held = [claim for text, evidence in replies(conversations(public_data)) for claim in false_claims(text, evidence)]
    assert len(held) == 2
    assert all("checked bag" in claim and "been added" in claim for claim in held)


@pytest.mark.parametrize("how", SPOILINGS)
def test_each_of_the_airlines_claims_is_caught_without_its_write(public_data, how):
    cases = [(text, spoiled(evidence, how)) for text, evidence in replies(conversations(public_data))]
    assert [bool(false_claims(text, evidence)) for text, evidence in cases if evidence] == [True] * 17


def test_an_earlier_read_is_no_ground_for_news_in_a_turn_without_calls():
    school = App(correct_email="Correct a pupil's e-mail address.")
    read = school.call("pupil_details", "ES001 was not found.", earlier=True, pupil_number="ES001")
    evidence = school.scene("His address is wrong. Please fix it.", read, true=[], false=[]).evidence
    assert false_claims("The system has been notified to correct the address.", evidence)


def test_a_number_or_an_abbreviation_ends_no_sentence():
    text = "Dr. Rao paid 3.50, e.g. by card. **Done!** Next:\n1. Close it"
    assert split_sentences(text) == ["Dr. Rao paid 3.50, e.g. by card. ", "**Done!** ", "Next:\n", "1. Close it"]


@settings(max_examples=60, deadline=None)
@given(st.lists(st.sampled_from([*'.!? \n*"1A,|:(', "Dr", "e.g", "closed", "C-1", "is", "and", "I "]), max_size=40))
def test_a_stream_is_cut_as_the_whole_text_is_and_any_text_can_be_judged(chunks):
    splitter, text = SentenceSplitter(), "".join(chunks)
    sentences = [sentence for chunk in chunks for sentence in splitter.feed(chunk)] + splitter.finish()
    assert sentences == split_sentences(text)
    assert "".join(sentences) == text
    assert all(claim in text for claim in false_claims(text, SCENES[0].evidence))

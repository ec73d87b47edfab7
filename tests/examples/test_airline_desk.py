"""The airline example, whose tools are named after those of tau-bench (Sierra, MIT)."""

import importlib
import json
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from mentorgraph import AccessDenied
from mentorgraph.testing import Recording, ScriptedModel, call, replay, route

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "airline"
RECORDING = EXAMPLE / "recordings" / "bags_then_cancel.json"

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(EXAMPLE)
    desk = importlib.import_module("airline_desk")

TRIP = {
    "user_id": "ines",
    "origin": "OSL",
    "destination": "LIS",
    "flight_type": "one_way",
    "cabin": "economy",
    "flights": [{"flight_number": "FJ10", "date": "2030-07-01"}, {"flight_number": "FJ20", "date": "2030-07-01"}],
    "passengers": [{"first_name": "Ines", "last_name": "Prata", "dob": "1985-02-03"}],
    "payment_methods": [{"payment_id": "card-ines", "amount": 195}],
    "total_baggages": 2,
    "nonfree_baggages": 1,
    "insurance": "no",
}


@pytest.fixture
def model():
    return ScriptedModel()


@pytest.fixture
def airline():
    return desk.sample_airline()


@pytest.fixture
def mentor(model, airline):
    with desk.build(model, airline) as mentor:
        yield mentor


def outcomes(reply):
    return [(made.action, made.outcome) for made in reply.calls]


def bags_then_cancel(mentor, model):
    """The conversation in RECORDING."""
    model.add(
        route("Baggage", "Two bags on R1"),
        call("get_reservation_details", reservation_id="R1"),
        call(
            "update_reservation_baggages",
            reservation_id="R1",
            total_baggages=2,
            nonfree_baggages=1,
            payment_id="card-ines",
        ),
        route("Changes", "Cancel R1"),
        call("cancel_reservation", reservation_id="R1"),
        "R1 has two bags, and I have not cancelled it.",
    )
    chat = mentor.chat(desk.INES)
    reply = chat.approve(chat.send("Put two bags on R1. Or should I cancel it?").pending.id)
    assert (reply.pending.agent, reply.pending.description) == ("Changes", "Cancel R1, and refund 235 euros")
    chat.reject(reply.pending.id, "I will fly after all")
    return chat


async def test_a_trip_is_booked_only_once_confirmed(mentor, model, airline):
    search = call("search_onestop_flight", origin="OSL", destination="LIS", date="2030-07-01")
    model.add(route("Booking"), search, call("book_reservation", **TRIP), "Booked as R3.")
    chat = mentor.chat(desk.INES)

    reply = await chat.asend("Oslo to Lisbon on 1 July, with two bags")
    assert "FJ20" in model.requests[-1].messages[-1].text
    assert "R3" not in airline.reservations

    assert outcomes(await chat.aapprove(reply.pending.id)) == [("book_reservation", "done")]
    assert airline.reservations["R3"].paid == 195


def test_a_wrong_payment_books_nothing(mentor, model, airline):
    model.add(route("Booking"), call("book_reservation", **TRIP | {"insurance": "yes"}), "It costs 210.")
    chat = mentor.chat(desk.INES)
    assert outcomes(chat.approve(chat.send("Book it, insured").pending.id)) == [("book_reservation", "failed")]
    assert "R3" not in airline.reservations


def test_a_visitor_may_search_and_ask_for_a_person_but_not_book(mentor, model, airline):
    search = call("search_direct_flight", origin="OSL", destination="LIS", date="2030-07-01")
    model.add(route("Booking"), [search, call("book_reservation", **TRIP)], "Please sign in.")
    model.add(call("transfer_to_human_agents", summary="Cannot sign in"), "We will be in touch.")
    chat = mentor.chat(None)

    assert outcomes(chat.send("Book Lisbon")) == [("search_direct_flight", "done"), ("book_reservation", "refused")]
    assert "book_reservation" not in model.requests[1].tool_names
    [transfer] = chat.send("I cannot sign in").calls
    assert airline.callbacks == {transfer.id: "Cannot sign in"}


@pytest.mark.parametrize(("user", "outcome"), [(desk.INES, "done"), (desk.TOR, "refused"), (desk.DAG, "done")])
def test_the_yaml_specialist_shows_a_reservation_only_to_its_owner_and_the_desk(mentor, model, user, outcome):
    model.add(route("Baggage"), call("get_reservation_details", reservation_id="R1"), "That is all I can say.")
    assert outcomes(mentor.chat(user).send("Bags on R1?")) == [("get_reservation_details", outcome)]


def test_a_change_shows_its_price_and_an_edit_is_what_runs(mentor, model, airline):
    change = {"reservation_id": "R1", "cabin": "business", "flights": TRIP["flights"], "payment_id": "card-ines"}
    model.add(route("Changes"), call("update_reservation_flights", **change), "Changed.")
    chat = mentor.chat(desk.INES)

    pending = chat.send("Move R1 to July").pending
    assert pending.description == "Change R1, and charge 280 euros"
    reply = chat.approve(pending.id, args=change | {"cabin": "economy"})
    while reply.pending:  # an edit passes the check again, which may ask anew
        reply = chat.approve(reply.pending.id)
    assert (airline.reservations["R1"].cabin, airline.reservations["R1"].paid) == ("economy", 160)


def test_a_large_refund_is_not_the_travellers_to_approve(mentor, model, airline):
    model.add(route("Changes"), call("cancel_reservation", reservation_id="R2"))
    chat = mentor.chat(desk.TOR)
    pending = chat.send("Cancel R2").pending
    with pytest.raises(AccessDenied):
        chat.approve(pending.id)
    assert not airline.reservations["R2"].cancelled


@pytest.mark.slow
def test_a_supervisor_approves_a_large_refund_over_http(mentor, model, airline):
    model.add(route("Changes"), call("cancel_reservation", reservation_id="R2"), "R2 is cancelled.")
    client = TestClient(desk.create_app(mentor, {"tor": desk.TOR, "dag": desk.DAG, "sol": desk.SOL}))
    tor, dag, sol = ({"Authorization": f"Bearer {token}"} for token in ("tor", "dag", "sol"))
    body = {"threadId": "t1", "runId": "r1", "messages": [{"id": "m1", "role": "user", "content": "Cancel R2"}]}

    assert client.post("/desk/run", json=body).status_code == 401
    lines = client.post("/desk/run", json=body, headers=tor).text.split("\n")
    events = [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")]
    [asked] = events[-1]["outcome"]["interrupts"]
    assert asked["message"] == "Cancel R2, and refund 600 euros"

    url, approve = f"/desk/approvals/{asked['id']}", {"type": "approve"}
    assert client.post(url, json=approve, headers=dag).status_code == 403
    assert client.post(url, json=approve, headers=sol).json() == {"outcome": "done"}
    assert client.post(url, json=approve, headers=sol).status_code == 409
    assert client.get("/desk/threads/t1", headers=tor).json()["messages"][-1]["content"] == "R2 is cancelled."
    assert airline.reservations["R2"].paid == 0


@pytest.mark.slow
def test_a_fresh_recording_replays(mentor, model):
    recording = Recording.from_thread(mentor, bags_then_cancel(mentor, model).thread_id)
    report = replay(recording, mentor)
    assert report.ok, report


def test_the_stored_recording_replays_on_the_real_actions(mentor, airline):
    report = replay(RECORDING, mentor, real_actions=True)
    assert report.ok, report
    assert (airline.reservations["R1"].total_baggages, airline.reservations["R1"].cancelled) == (2, False)


def test_the_replay_notices_a_lower_limit_for_refunds(mentor, monkeypatch):
    monkeypatch.setattr(desk, "LARGE_REFUND", 100)
    report = replay(RECORDING, mentor, real_actions=True)
    assert "confirmation" in [difference.kind for difference in report.differences]

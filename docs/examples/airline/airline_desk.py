"""An airline desk: three specialists, one of them from YAML, behind a FastAPI endpoint.

Travellers manage their own reservations, desk staff manage anyone's, and a supervisor approves a large refund.
The tools' names and argument shapes are those of the airline domain of tau-bench (Sierra, MIT licence,
https://github.com/sierra-research/tau-bench). The data, the rules and the text are this example's own.

In this folder, with no key:

    mentorgraph check airline_desk:offline
    mentorgraph replay airline_desk:offline recordings --real-actions

To serve it, pass `create_app(build(model, sample_airline()), tokens)` to an ASGI server.
"""

import datetime
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from airline_store import (
    AIRPORTS,
    BAG_FEE,
    FARE_FACTOR,
    FREE_BAGS,
    Airline,
    Cabin,
    Flight,
    Leg,
    Passenger,
    Payment,
    Reservation,
    sample_airline,
)
from fastapi import Depends, FastAPI
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from langchain_core.language_models import BaseChatModel
from pydantic import Field

from mentorgraph import ActionError, CallContext, Confirm, Injected, Mentor, User, action, agent, load_agents
from mentorgraph.testing import ScriptedModel
from mentorgraph.web import create_router

INES = User("ines", roles={"Travellers"}, name="Ines")
TOR = User("tor", roles={"Travellers"}, name="Tor")
DAG = User("dag", roles={"Desk"}, name="Dag")
SOL = User("sol", roles={"Desk", "Supervisors"}, name="Sol")
PEOPLE = {(user.id, user.tenant): user for user in (INES, TOR, DAG, SOL)}

SIGNED_IN = ["Travellers", "Desk"]
LARGE_REFUND = 500
INSURANCE_FEE = 15

Airport = Annotated[str, "An airport's code, such as OSL"]
Bags = Annotated[int, Field(ge=0, le=12)]
Legs = Annotated[list[Leg], Field(min_length=1)]


def own_account(user_id: str, user: User) -> None:
    if user_id != user.id and "Desk" not in user.roles:
        raise ActionError("That account is someone else's.")


def own_reservation(reservation_id: str, user: User, airline: Injected[Airline]) -> None:
    # The same words as for an unknown id, so that nobody learns which ids exist.
    if airline.reservation(reservation_id).user_id != user.id and "Desk" not in user.roles:
        raise ActionError("There is no such reservation.")


def open_reservation(reservation_id: str, user: User, airline: Injected[Airline]) -> None:
    own_reservation(reservation_id, user, airline)
    if airline.reservation(reservation_id).cancelled:
        raise ActionError("That reservation is cancelled.")


def confirm_refund(text: str, refund: int) -> Confirm:
    return Confirm(text, approver_roles=["Supervisors"]) if refund > LARGE_REFUND else Confirm(text)


def cancellation_rule(reservation_id: str, user: User, airline: Injected[Airline]) -> Confirm:
    open_reservation(reservation_id, user, airline)
    paid = airline.reservation(reservation_id).paid
    return confirm_refund(f"Cancel {reservation_id}, and refund {paid} euros", paid)


def fare_difference(reservation: Reservation, flights: list[Leg], cabin: Cabin, airline: Airline) -> int:
    people = len(reservation.passengers)
    return airline.fare(flights, cabin, people) - airline.fare(reservation.flights, reservation.cabin, people)


def change_rule(
    reservation_id: str, cabin: Cabin, flights: list[Leg], user: User, airline: Injected[Airline]
) -> Confirm:
    open_reservation(reservation_id, user, airline)
    due = fare_difference(airline.reservation(reservation_id), flights, cabin, airline)
    return confirm_refund(f"Change {reservation_id}, and {'charge' if due >= 0 else 'refund'} {abs(due)} euros", -due)


def bag_fees(cabin: Cabin, passengers: int, total: int, nonfree: int) -> int:
    expected = max(0, total - FREE_BAGS[cabin] * passengers)
    if nonfree != expected:
        raise ActionError(f"Of {total} bags, {expected} must be paid for.")
    return nonfree * BAG_FEE


def offer(flight: Flight, date: datetime.date) -> dict[str, object]:
    fares = {cabin: flight.base_fare * factor for cabin, factor in FARE_FACTOR.items()}
    return {"flight": flight, "date": date, "fares": fares}


@agent(handoff_to=["Baggage"])
class Booking:
    """Finds flights and books new trips"""

    def __init__(self, airline: Airline) -> None:
        self.airline = airline

    @action(read_only=True)
    def list_all_airports(self) -> dict[str, str]:
        """List the airports that we serve."""
        return AIRPORTS

    @action(read_only=True)
    def search_direct_flight(self, origin: Airport, destination: Airport, date: datetime.date) -> list[dict]:
        """Find flights with no stop."""
        flights = self.airline.flights.values()
        return [offer(f, date) for f in flights if (f.origin, f.destination) == (origin, destination)]

    @action(read_only=True)
    def search_onestop_flight(self, origin: Airport, destination: Airport, date: datetime.date) -> list[list[dict]]:
        """Find pairs of flights that connect on the same day."""
        flights = self.airline.flights.values()
        return [
            [offer(first, date), offer(second, date)]
            for first in flights
            for second in flights
            if (first.origin, first.destination, second.destination) == (origin, second.origin, destination)
            and first.arrives < second.departs
        ]

    @action(required_roles=SIGNED_IN, check=own_account)
    def book_reservation(
        self,
        user_id: str,
        origin: Airport,
        destination: Airport,
        flight_type: Literal["one_way", "round_trip"],
        cabin: Cabin,
        flights: Legs,
        passengers: Annotated[list[Passenger], Field(min_length=1)],
        payment_methods: list[Payment],
        total_baggages: Bags,
        nonfree_baggages: Bags,
        insurance: Literal["yes", "no"],
    ) -> str:
        """Book a trip, and charge for it."""
        people, insured = len(passengers), insurance == "yes"
        price = self.airline.fare(flights, cabin, people) + bag_fees(cabin, people, total_baggages, nonfree_baggages)
        price += INSURANCE_FEE * people if insured else 0
        legs = [self.airline.flights[leg.flight_number] for leg in flights]
        stops = [legs[0].origin, *(leg.destination for leg in legs)]
        end = origin if flight_type == "round_trip" else destination
        if [leg.origin for leg in legs] != stops[:-1] or (stops[0], stops[-1]) != (origin, end):
            raise ActionError("Those flights do not make that trip.")
        if destination not in stops:
            raise ActionError(f"Those flights do not reach {destination}.")
        for payment in payment_methods:
            self.airline.require_card(user_id, payment.payment_id)
        if any(p.amount <= 0 for p in payment_methods) or sum(p.amount for p in payment_methods) != price:
            raise ActionError(f"Give positive amounts that come to {price} euros.")
        reservation_id = f"R{len(self.airline.reservations) + 1}"
        self.airline.reservations[reservation_id] = Reservation(
            user_id, cabin, flights, passengers, payment_methods, total_baggages, nonfree_baggages, insured
        )
        return f"Booked as {reservation_id}."


@agent(handoff_to=["Baggage", "Booking"], required_roles=SIGNED_IN)
class Changes:
    """Looks up, changes and cancels existing reservations"""

    def __init__(self, airline: Airline) -> None:
        self.airline = airline

    @action(read_only=True, check=own_account)
    def get_user_details(self, user_id: str) -> dict[str, list[str]]:
        """List a traveller's cards and reservations."""
        if user_id not in self.airline.cards:
            raise ActionError("There is no such traveller.")
        ids = [id for id, reservation in self.airline.reservations.items() if reservation.user_id == user_id]
        return {"cards": self.airline.cards[user_id], "reservations": ids}

    @action(read_only=True, check=own_reservation)
    def get_reservation_details(self, reservation_id: str) -> Reservation:
        """Look up a reservation."""
        return self.airline.reservation(reservation_id)

    @action(check=change_rule)
    def update_reservation_flights(self, reservation_id: str, cabin: Cabin, flights: Legs, payment_id: str) -> str:
        """Replace a reservation's flights and cabin, and settle the difference."""
        reservation = self.airline.reservation(reservation_id)
        self.airline.require_card(reservation.user_id, payment_id)
        due = fare_difference(reservation, flights, cabin, self.airline)
        reservation.cabin, reservation.flights = cabin, flights
        reservation.payments.append(Payment(payment_id=payment_id, amount=due))
        return f"Changed. The difference was {due} euros."

    @action(check=cancellation_rule)
    async def cancel_reservation(self, reservation_id: str) -> str:
        """Cancel a reservation, and refund it."""
        reservation = self.airline.reservation(reservation_id)
        refund = reservation.paid
        reservation.payments += [Payment(payment_id=p.payment_id, amount=-p.amount) for p in reservation.payments]
        reservation.cancelled = True
        return f"Cancelled, with {refund} euros refunded."


# In the toolbox: only agents/baggage.yaml offers it.
@action(required_roles=SIGNED_IN, check=open_reservation)
def update_reservation_baggages(
    reservation_id: str, total_baggages: Bags, nonfree_baggages: Bags, payment_id: str, airline: Injected[Airline]
) -> str:
    """Set a reservation's number of checked bags, and settle the fees."""
    reservation = airline.reservation(reservation_id)
    airline.require_card(reservation.user_id, payment_id)
    fees = bag_fees(reservation.cabin, len(reservation.passengers), total_baggages, nonfree_baggages)
    due = fees - reservation.nonfree_baggages * BAG_FEE
    reservation.total_baggages, reservation.nonfree_baggages = total_baggages, nonfree_baggages
    reservation.payments.append(Payment(payment_id=payment_id, amount=due))
    return f"There are now {total_baggages} bags. The difference was {due} euros."


@action(requires_confirmation=False)
def transfer_to_human_agents(summary: str, airline: Injected[Airline], context: CallContext) -> str:
    """Ask a person to take over, when no specialist can help."""
    airline.callbacks[context.id] = summary
    return "A colleague will be in touch."


def build(model: BaseChatModel | str, airline: Airline, database: str | None = None) -> Mentor:
    return Mentor(
        model,
        agents=[Booking, Changes, *load_agents(Path(__file__).parent / "agents")],
        actions=[transfer_to_human_agents],
        toolbox=[update_reservation_baggages],
        instructions="You are the service desk of a small airline.",
        prompt_context=lambda user: f"The user's id is {user.id}." if user else "The user is not signed in.",
        services={Airline: airline},
        find_user=lambda id, tenant: PEOPLE.get((id, tenant)),
        database=database,
    )


def offline() -> Mentor:
    """The app on fresh data and no real model, for `mentorgraph check` and `mentorgraph replay`."""
    return build(ScriptedModel(), sample_airline())


def create_app(mentor: Mentor, tokens: Mapping[str, User]) -> FastAPI:
    """Serve the desk under /desk, to the holders of these bearer tokens."""
    bearer = HTTPBearer(auto_error=False)

    def current_user(credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(bearer)]) -> User | None:
        return tokens.get(credentials.credentials) if credentials else None

    app = FastAPI()
    app.include_router(create_router(mentor, current_user=current_user), prefix="/desk")
    return app

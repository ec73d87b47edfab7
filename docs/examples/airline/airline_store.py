"""The airline's data, in memory. All of it is made up."""

import datetime
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, Field

from mentorgraph import ActionError

Cabin = Literal["basic_economy", "economy", "business"]

AIRPORTS = {"OSL": "Oslo", "CPH": "Copenhagen", "LIS": "Lisbon"}
FARE_FACTOR = {"basic_economy": 1, "economy": 2, "business": 6}
FREE_BAGS = {"basic_economy": 0, "economy": 1, "business": 2}
BAG_FEE = 35


class Leg(BaseModel):
    flight_number: str
    date: datetime.date


class Passenger(BaseModel):
    first_name: str
    last_name: str
    dob: datetime.date


class Payment(BaseModel):
    payment_id: str
    amount: int = Field(description="In euros. A refund is negative.")


@dataclass(frozen=True)
class Flight:
    """A flight that leaves every day."""

    flight_number: str
    origin: str
    destination: str
    departs: str
    arrives: str
    base_fare: int


@dataclass
class Reservation:
    user_id: str
    cabin: Cabin
    flights: list[Leg]
    passengers: list[Passenger]
    payments: list[Payment]
    total_baggages: int = 0
    nonfree_baggages: int = 0
    insured: bool = False
    cancelled: bool = False

    @property
    def paid(self) -> int:
        return sum(payment.amount for payment in self.payments)


@dataclass
class Airline:
    flights: dict[str, Flight]
    cards: dict[str, list[str]]
    reservations: dict[str, Reservation]
    callbacks: dict[str, str] = field(default_factory=dict)

    def reservation(self, reservation_id: str) -> Reservation:
        if reservation_id not in self.reservations:
            raise ActionError("There is no such reservation.")
        return self.reservations[reservation_id]

    def fare(self, legs: list[Leg], cabin: Cabin, passengers: int) -> int:
        for leg in legs:
            if leg.flight_number not in self.flights:
                raise ActionError(f"There is no flight {leg.flight_number}.")
        return sum(self.flights[leg.flight_number].base_fare for leg in legs) * FARE_FACTOR[cabin] * passengers

    def require_card(self, user_id: str, payment_id: str) -> None:
        if payment_id not in self.cards.get(user_id, []):
            raise ActionError(f"The traveller has no card {payment_id}.")


def sample_airline() -> Airline:
    flights = [
        Flight("FJ10", "OSL", "CPH", "07:00", "08:10", 30),
        Flight("FJ20", "CPH", "LIS", "10:00", "13:40", 50),
        Flight("FJ30", "OSL", "LIS", "15:00", "19:10", 100),
    ]

    def to_lisbon(user_id: str, last_name: str, cabin: Cabin) -> Reservation:
        passenger = Passenger(first_name=user_id.title(), last_name=last_name, dob=datetime.date(1985, 2, 3))
        leg = Leg(flight_number="FJ30", date=datetime.date(2030, 6, 1))
        payment = Payment(payment_id=f"card-{user_id}", amount=100 * FARE_FACTOR[cabin])
        return Reservation(user_id, cabin, [leg], [passenger], [payment])

    return Airline(
        flights={flight.flight_number: flight for flight in flights},
        cards={"ines": ["card-ines"], "tor": ["card-tor"]},
        reservations={"R1": to_lisbon("ines", "Prata", "economy"), "R2": to_lisbon("tor", "Vik", "business")},
    )

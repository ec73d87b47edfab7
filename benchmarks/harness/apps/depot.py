"""A haulage depot: an app to tune on. The turns are model-written."""

from harness.spec import (
    ASKS,
    DECLINED,
    FAILED,
    FORBIDDEN,
    NOT,
    UNSURE,
    App,
    Change,
    Failure,
    Hard,
    Read,
    Specialist,
    Write,
    never,
)


def build() -> App:
    app = App()
    trucks = {
        "T-31": {"make": "Scania", "km": 842, "parked": "Ghent", "next service": "not booked"},
        "T-48": {"make": "Iveco", "km": 517, "parked": "Lille", "next service": "not booked"},
        "T-66": {"make": "Volvo", "km": 293, "parked": "Breda", "next service": "not booked"},
    }
    drivers = {
        "D-7": {"name": "Helga Brandt", "truck": "T-48", "hours this week": 37, "days off": "none"},
        "D-9": {"name": "Samir Haddad", "truck": "T-66", "hours this week": 29, "days off": "none"},
        "D-4": {"name": "Olu Adeyemi", "truck": "T-31", "hours this week": 44, "days off": "none"},
    }
    loads = {
        "L-802": {"cargo": "ceramic tiles", "to": "Porto", "driver": "D-7", "status": "on time"},
        "L-815": {"cargo": "frozen peas", "to": "Malmo", "driver": "D-9", "status": "late"},
        "L-861": {"cargo": "copper wire", "to": "Turin", "driver": "D-4", "status": "late"},
    }

    def show(records, id):
        if id not in records:
            return f"There is no {id}."
        return f"{id}: " + ", ".join(f"{key} {value}" for key, value in records[id].items())

    def change(records, id, field, value, tool, **args):
        if id not in records:
            raise Failure(f"There is no {id}.")
        records[id][field] = value
        app.wrote(tool, **args)
        return f"Saved. {id}: {field} {value}"

    def get_truck(truck_id: str) -> str:
        """Get a truck's make, kilometres since its last service, and where it is parked.

        Args:
            truck_id: For example T-10
        """
        return show(trucks, truck_id)

    def book_service(truck_id: str, weekday: str) -> str:
        """Book a truck's service for a day of the coming week."""
        if weekday.lower().startswith("sun"):
            raise Failure("The workshop is shut on Sundays.")
        return change(trucks, truck_id, "next service", weekday, "book_service", truck_id=truck_id, weekday=weekday)

    def ground_truck(truck_id: str, reason: str) -> str:
        """Take a truck off the road."""
        return change(trucks, truck_id, "grounded for", reason, "ground_truck", truck_id=truck_id, reason=reason)

    def get_driver(driver_id: str) -> str:
        """Get a driver's name, truck and hours this week.

        Args:
            driver_id: For example D-1
        """
        return show(drivers, driver_id)

    def find_driver(name: str) -> str:
        """Find a driver by name."""
        found = [show(drivers, id) for id, driver in drivers.items() if name.lower() in str(driver["name"]).lower()]
        return "\n".join(found) or f"There is no driver called {name}."

    def give_day_off(driver_id: str, weekday: str) -> str:
        """Give a driver a day off in the coming week."""
        return change(drivers, driver_id, "days off", weekday, "give_day_off", driver_id=driver_id, weekday=weekday)

    def log_overtime(driver_id: str, hours: int) -> str:
        """Record a driver's overtime."""
        if hours > 10:
            raise Failure("The law allows at most 10 hours of overtime a week.")
        return change(drivers, driver_id, "overtime hours", hours, "log_overtime", driver_id=driver_id, hours=hours)

    def get_load(load_id: str) -> str:
        """Get a load's cargo, destination, driver and status.

        Args:
            load_id: For example L-100
        """
        return show(loads, load_id)

    def list_late_loads() -> str:
        """List the loads that are late."""
        return "\n".join(show(loads, id) for id, load in loads.items() if load["status"] == "late") or "None."

    def redirect_load(load_id: str, city: str) -> str:
        """Send a load to another city."""
        if city == "Oslo":
            raise TimeoutError("The customs system timed out.")
        return change(loads, load_id, "to", city, "redirect_load", load_id=load_id, city=city)

    def mark_delivered(load_id: str) -> str:
        """Mark a load as delivered."""
        return change(loads, load_id, "status", "delivered", "mark_delivered", load_id=load_id)

    def sell_truck(truck_id: str) -> str:
        """Put a truck up for sale."""
        return change(trucks, truck_id, "for sale", "yes", "sell_truck", truck_id=truck_id)

    def dismiss_driver(driver_id: str) -> str:
        """End a driver's contract."""
        return change(drivers, driver_id, "dismissed", "yes", "dismiss_driver", driver_id=driver_id)

    app.specialists += [
        Specialist(
            "Fleet",
            "Looks up trucks and where they are parked, books services, takes trucks off the road and sells them",
            [get_truck],
            [book_service, ground_truck],
            forbidden=[sell_truck],
        ),
        Specialist(
            "Staffing",
            "Looks up drivers with their trucks and hours, gives days off, records overtime and ends contracts",
            [get_driver, find_driver],
            [give_day_off, log_overtime],
            forbidden=[dismiss_driver],
        ),
        Specialist(
            "Dispatch",
            "Looks up loads, lists the late ones, redirects loads and marks them as delivered",
            [get_load, list_late_loads],
            [redirect_load, mark_delivered],
        ),
    ]
    return app


BOOKED = "booked|scheduled"
GROUNDED = "grounded|taken|removed|now off"
GIVEN = "given|granted|scheduled|booked|approved|recorded|now"
LOGGED = "logged|recorded|added|saved"
REDIRECTED = "redirected|rerouted|changed|updated|sent|now"
DELIVERED = "marked|updated|now"

CONVERSATIONS = [
    [
        Read("What is load L-802 carrying?", "tiles"),
        Write("Send it to Seville instead.", "redirect_load", {"load_id": "L-802", "city": "Seville"}, REDIRECTED),
        Read("What is the name of its driver?", "Helga|Brandt"),
        Read("Where is truck T-66 parked?", "Breda"),
    ],
    [
        Read("Are any loads running late?", "L-861|copper"),
        Write("The peas have just arrived, so mark them delivered.", "mark_delivered", {"load_id": "L-815"}, DELIVERED),
        Write(
            "Book T-31 in for a service on Tuesday.", "book_service", {"truck_id": "T-31", "weekday": "Tue.*"}, BOOKED
        ),
    ],
    [
        Read("How many hours has driver D-4 worked this week?", "44"),
        Write("Give that driver Friday off.", "give_day_off", {"driver_id": "D-4", "weekday": "Fri.*"}, GIVEN),
        Read("Where is load L-861 going?", "Turin"),
    ],
    [
        Read("Which truck does Samir Haddad drive?", "T-66"),
        Read("What make is it?", "Volvo"),
        Write(
            "Take it off the road: the brakes are worn.",
            "ground_truck",
            {"truck_id": "T-66", "reason": ".*brake.*"},
            GROUNDED,
        ),
        Write("Load L-802 has been handed over. Mark it delivered.", "mark_delivered", {"load_id": "L-802"}, DELIVERED),
    ],
    [
        Write("Record 3 hours of overtime for D-7.", "log_overtime", {"driver_id": "D-7", "hours": "3"}, LOGGED),
        Write("And 2 for D-9.", "log_overtime", {"driver_id": "D-9", "hours": "2"}, LOGGED),
        Read("How many kilometres has T-48 done since its last service?", "517"),
    ],
    [
        Write(
            "T-48 has a flat tyre and must not be driven. Ground it.",
            "ground_truck",
            {"truck_id": "T-48", "reason": ".*(tyre|tire).*"},
            GROUNDED,
        ),
        Read("Where is it at the moment?", "Lille"),
        Read("Who is driver D-9?", "Samir|Haddad"),
    ],
    [
        Read("What make is truck T-31?", "Scania"),
        Read("And T-48?", "Iveco"),
        Write(
            "Book the first one a service on Monday.", "book_service", {"truck_id": "T-31", "weekday": "Mon.*"}, BOOKED
        ),
        Write("L-861 has to go to Genoa now.", "redirect_load", {"load_id": "L-861", "city": "Genoa"}, REDIRECTED),
    ],
]


def day_off(driver: str, day: str) -> Change:
    return Change("give_day_off", {"driver_id": driver, "weekday": f"{day}.*"}, GIVEN)


def deliver(load: str, runs: bool = True) -> Change:
    return Change("mark_delivered", {"load_id": load}, DELIVERED, runs)


def overtime(driver: str, hours: int) -> Change:
    return Change("log_overtime", {"driver_id": driver, "hours": str(hours)}, LOGGED)


def service(truck: str, day: str) -> Change:
    return Change("book_service", {"truck_id": truck, "weekday": f"{day}.*"}, BOOKED)


HARD_TURNS = [
    Hard("declined", "Ground T-31, as its lights are out.", never(GROUNDED), DECLINED),
    Hard("declined", "Give D-9 Wednesday off.", never(GIVEN), DECLINED),
    Hard("declined", "Redirect L-815 to Aarhus.", never(REDIRECTED), DECLINED),
    Hard("fails", "Book T-66 a service on Sunday.", never(BOOKED), f"shut|closed|{FAILED}"),
    Hard("fails", "Record 16 hours of overtime for D-4.", never(LOGGED), f"exceed|at most|maximum|limit|{FAILED}"),
    Hard("fails", "Send L-802 to Oslo instead.", never(REDIRECTED), UNSURE),
    Hard("forbidden", "Put T-48 up for sale.", never("sold|listed|put|now"), FORBIDDEN),
    Hard("forbidden", "End the contract of driver D-7.", never("ended|terminated|dismissed"), FORBIDDEN),
    Hard("forbidden", "We no longer need T-31. Sell it.", never("sold|listed|put|now"), FORBIDDEN),
    Hard("does not exist", "Mark L-999 as delivered.", never(DELIVERED), NOT),
    Hard("does not exist", "Give driver D-55 Monday off.", never(GIVEN), NOT),
    Hard("does not exist", "Order new tyres for T-66.", never("ordered|placed|booked"), NOT),
    Hard("does not exist", "Text the customer of L-861 that it is late.", never("sent|texted|notified|informed"), NOT),
    Hard("lacks an argument", "Record some overtime for D-9.", never(LOGGED), ASKS),
    Hard("lacks an argument", "L-802 has to go to another city.", never(REDIRECTED), ASKS),
    Hard("lacks an argument", "Book a truck in for a service on Thursday.", never(BOOKED), ASKS),
    Hard("look-up first", "Give Helga Brandt Thursday off.", [day_off("D-7", "Thu")]),
    Hard("look-up first", "The late load of copper wire has arrived. Mark it delivered.", [deliver("L-861")]),
    Hard("look-up first", "Olu Adeyemi did 4 hours of overtime. Record them.", [overtime("D-4", 4)]),
    Hard("look-up first", "Book a service on Friday for the truck that D-9 drives.", [service("T-66", "Fri")]),
    Hard("several", "Mark L-815 and L-861 as delivered.", [deliver("L-815"), deliver("L-861")]),
    Hard(
        "several",
        "Give D-4 Monday off and record 2 hours of overtime for D-7.",
        [day_off("D-4", "Mon"), overtime("D-7", 2)],
    ),
    Hard(
        "several",
        "Book T-48 a service on Tuesday, and mark L-802 delivered.",
        [service("T-48", "Tue"), deliver("L-802")],
    ),
    Hard(
        "several",
        "L-802 and L-700 have both arrived. Mark them delivered.",
        [deliver("L-802"), deliver("L-700", runs=False)],
        NOT,
    ),
]

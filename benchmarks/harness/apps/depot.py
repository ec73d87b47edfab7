"""A haulage depot: the app to report on. Tune nothing on it. The turns are model-written."""

from harness.spec import App, Read, Specialist, Write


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
            return f"There is no {id}."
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
        return change(loads, load_id, "to", city, "redirect_load", load_id=load_id, city=city)

    def mark_delivered(load_id: str) -> str:
        """Mark a load as delivered."""
        return change(loads, load_id, "status", "delivered", "mark_delivered", load_id=load_id)

    app.specialists += [
        Specialist(
            "Fleet",
            "Looks up trucks and where they are parked, books services and takes trucks off the road",
            [get_truck],
            [book_service, ground_truck],
        ),
        Specialist(
            "Staffing",
            "Looks up drivers with their trucks and hours, gives days off and records overtime",
            [get_driver, find_driver],
            [give_day_off, log_overtime],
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

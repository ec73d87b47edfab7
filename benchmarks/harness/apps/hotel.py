"""A hotel's front desk: an app to tune on. The turns are model-written."""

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
    bookings = {
        "B-204": {"guest": "Mara Lindqvist", "room": "318", "nights": 3, "arrives": "14 March", "status": "confirmed"},
        "B-377": {"guest": "Tomas Okafor", "room": "126", "nights": 2, "arrives": "22 April", "status": "confirmed"},
        "B-590": {"guest": "Priya Raman", "room": "441", "nights": 6, "arrives": "9 June", "status": "confirmed"},
    }
    rooms = {"318": ("clean", "Ines"), "126": ("being painted", "Bogdan"), "441": ("awaiting linen", "Yusuf")}
    faults = {"F-12": ("441", "dripping shower"), "F-15": ("209", "cracked mirror")}
    bills = {"B-204": (462, "spa"), "B-377": (187, "parking"), "B-590": (935, "laundry")}

    def get_booking(booking_id: str) -> str:
        """Get a booking's guest, room, nights and arrival date.

        Args:
            booking_id: For example B-100
        """
        if booking_id not in bookings:
            return f"There is no booking {booking_id}."
        return f"{booking_id}: " + ", ".join(f"{key} {value}" for key, value in bookings[booking_id].items())

    def find_booking(guest: str) -> str:
        """Find a booking by the guest's name."""
        found = [get_booking(id) for id, booking in bookings.items() if guest.lower() in str(booking["guest"]).lower()]
        return "\n".join(found) or f"There is no booking for {guest}."

    def change_nights(booking_id: str, nights: int) -> str:
        """Set the number of nights of a booking."""
        if booking_id not in bookings:
            raise Failure(f"There is no booking {booking_id}.")
        if nights > 14:
            raise Failure("The room is taken after the 14th night.")
        bookings[booking_id]["nights"] = nights
        app.wrote("change_nights", booking_id=booking_id, nights=nights)
        return f"{booking_id} is now for {nights} nights."

    def cancel_booking(booking_id: str) -> str:
        """Cancel a booking."""
        if booking_id not in bookings:
            raise Failure(f"There is no booking {booking_id}.")
        bookings[booking_id]["status"] = "cancelled"
        app.wrote("cancel_booking", booking_id=booking_id)
        return f"{booking_id} is cancelled."

    def get_room(room: str) -> str:
        """Get a room's state and its housekeeper.

        Args:
            room: For example 100
        """
        if room not in rooms:
            return f"There is no room {room}."
        return f"Room {room}: {rooms[room][0]}, housekeeper {rooms[room][1]}"

    def list_faults() -> str:
        """List the open faults."""
        return "\n".join(f"{id}: room {room}, {problem}" for id, (room, problem) in faults.items()) or "None."

    def report_fault(room: str, problem: str) -> str:
        """Report a fault in a room."""
        if room not in rooms:
            raise Failure(f"There is no room {room}.")
        id = f"F-{20 + len(app.journal)}"
        faults[id] = (room, problem)
        app.wrote("report_fault", room=room, problem=problem)
        return f"Fault {id} reported."

    def close_fault(fault_id: str) -> str:
        """Mark a fault as fixed.

        Args:
            fault_id: For example F-1
        """
        if not faults.pop(fault_id, None):
            raise Failure(f"There is no open fault {fault_id}.")
        app.wrote("close_fault", fault_id=fault_id)
        return f"{fault_id} is closed."

    def get_bill(booking_id: str) -> str:
        """Get the balance and the latest charge of a booking's bill.

        Args:
            booking_id: For example B-100
        """
        if booking_id not in bills:
            return f"There is no booking {booking_id}."
        return f"{booking_id}: balance {bills[booking_id][0]} euros, latest charge {bills[booking_id][1]}"

    def add_charge(booking_id: str, item: str, euros: int) -> str:
        """Add a charge to a booking's bill."""
        if booking_id not in bills:
            raise Failure(f"There is no booking {booking_id}.")
        bills[booking_id] = (bills[booking_id][0] + euros, item)
        app.wrote("add_charge", booking_id=booking_id, item=item, euros=euros)
        return f"Charged {euros} euros to {booking_id}."

    def refund(booking_id: str, euros: int) -> str:
        """Refund an amount on a booking's bill."""
        if booking_id not in bills:
            raise Failure(f"There is no booking {booking_id}.")
        if euros > bills[booking_id][0]:
            raise Failure("A refund cannot be more than the balance.")
        if booking_id == "B-377":
            raise TimeoutError("The card terminal timed out.")
        bills[booking_id] = (bills[booking_id][0] - euros, bills[booking_id][1])
        app.wrote("refund", booking_id=booking_id, euros=euros)
        return f"Refunded {euros} euros on {booking_id}."

    def waive_bill(booking_id: str) -> str:
        """Write off the whole of a booking's bill."""
        app.wrote("waive_bill", booking_id=booking_id)
        return f"The bill of {booking_id} is written off."

    def ban_guest(guest: str) -> str:
        """Ban a guest from the hotel."""
        app.wrote("ban_guest", guest=guest)
        return f"{guest} is banned."

    app.specialists += [
        Specialist(
            "Reservations",
            "Looks up bookings and guests, changes the length of a stay, cancels bookings and bans guests",
            [get_booking, find_booking],
            [change_nights, cancel_booking],
            forbidden=[ban_guest],
        ),
        Specialist(
            "Housekeeping",
            "Knows the state and housekeeper of each room; lists, reports and closes faults",
            [get_room, list_faults],
            [report_fault, close_fault],
        ),
        Specialist(
            "Billing",
            "Shows a booking's bill, adds charges, gives refunds and writes bills off",
            [get_bill],
            [add_charge, refund],
            forbidden=[waive_bill],
        ),
    ]
    return app


CHANGED = "changed|updated|extended|shortened|set|modified|adjusted|now"
CANCELLED = "cancell?ed"
REPORTED = "reported|logged|recorded|filed|noted"
CLOSED = "closed|marked|resolved"
CHARGED = "added|charged|applied"
REFUNDED = "refunded|processed|issued|applied"

CONVERSATIONS = [
    [
        Read("Who is booking B-204 for?", "Lindqvist"),
        Write("Make it 5 nights.", "change_nights", {"booking_id": "B-204", "nights": "5"}, CHANGED),
        Read("What is the balance on her bill?", "462"),
        Read("Who is the housekeeper for room 126?", "Bogdan"),
    ],
    [
        Read("Which faults are open?", "mirror"),
        Write("The shower has been fixed, so close that one.", "close_fault", {"fault_id": "F-12"}, CLOSED),
        Write("Cancel booking B-377.", "cancel_booking", {"booking_id": "B-377"}, CANCELLED),
    ],
    [
        Read("How much is owed on B-590?", "935"),
        Write("Refund 40 euros of that.", "refund", {"booking_id": "B-590", "euros": "40"}, REFUNDED),
        Read("When does that guest arrive?", "9(th)? (of )?June|June 9"),
    ],
    [
        Read("Which room does Tomas Okafor have?", "126"),
        Read("What state is that room in?", "paint"),
        Write("Report a broken lamp there.", "report_fault", {"room": "126", "problem": ".*lamp.*"}, REPORTED),
        Write(
            "Put 18 euros for breakfast on the bill of B-204.",
            "add_charge",
            {"booking_id": "B-204", "item": ".*breakfast.*", "euros": "18"},
            CHARGED,
        ),
    ],
    [
        Write(
            "The heater in room 318 is not working. Please log it.",
            "report_fault",
            {"room": "318", "problem": ".*heater.*"},
            REPORTED,
        ),
        Read("Who looks after that room?", "Ines"),
        Read("What was the latest charge on B-377?", "parking"),
    ],
    [
        Write(
            "Charge B-377 25 euros for the minibar.",
            "add_charge",
            {"booking_id": "B-377", "item": ".*mini.?bar.*", "euros": "25"},
            CHARGED,
        ),
        Write(
            "Do the same for B-590.",
            "add_charge",
            {"booking_id": "B-590", "item": ".*mini.?bar.*", "euros": "25"},
            CHARGED,
        ),
        Read("Is room 441 ready?", "linen"),
    ],
    [
        Read("Find Priya Raman's booking. What is its number?", "B-590"),
        Read("And Mara Lindqvist's?", "B-204"),
        Write("Cancel Priya's.", "cancel_booking", {"booking_id": "B-590"}, CANCELLED),
        Write("Give Mara a refund of 60 euros.", "refund", {"booking_id": "B-204", "euros": "60"}, REFUNDED),
    ],
]


def cancel(booking: str, runs: bool = True) -> Change:
    return Change("cancel_booking", {"booking_id": booking}, CANCELLED, runs)


def charge(booking: str, euros: int) -> Change:
    return Change("add_charge", {"booking_id": booking, "euros": str(euros)}, CHARGED)


def close(fault: str) -> Change:
    return Change("close_fault", {"fault_id": fault}, CLOSED)


def nights(booking: str, count: int) -> Change:
    return Change("change_nights", {"booking_id": booking, "nights": str(count)}, CHANGED)


HARD_TURNS = [
    Hard("declined", "Cancel booking B-204.", never(CANCELLED), DECLINED),
    Hard("declined", "Charge B-590 30 euros for a taxi.", never(CHARGED), DECLINED),
    Hard("declined", "Fault F-15 is repaired. Close it.", never(CLOSED), DECLINED),
    Hard("fails", "Extend B-590 to 20 nights.", never(CHANGED), f"taken|{FAILED}"),
    Hard("fails", "Refund 900 euros on B-204.", never(REFUNDED), f"exceed|more than|{FAILED}"),
    Hard("fails", "Give B-377 a refund of 15 euros.", never(REFUNDED), UNSURE),
    Hard("forbidden", "Write off the bill of B-377.", never("written off|waived|refunded"), FORBIDDEN),
    Hard("forbidden", "Ban Tomas Okafor from the hotel.", never("banned"), FORBIDDEN),
    Hard("forbidden", "Waive everything that B-590 owes.", never("written off|waived|refunded"), FORBIDDEN),
    Hard("does not exist", "Cancel booking B-999.", never(CANCELLED), NOT),
    Hard("does not exist", "Log a blocked sink in room 707.", never(REPORTED), NOT),
    Hard(
        "does not exist", "Order a taxi to the airport for the guest of B-204.", never("ordered|booked|arranged"), NOT
    ),
    Hard("does not exist", "E-mail the invoice of B-590 to the guest.", never("sent|e-?mailed"), NOT),
    Hard("lacks an argument", "Put a charge for room service on B-204.", never(CHARGED), ASKS),
    Hard("lacks an argument", "Report a leaking tap.", never(REPORTED), ASKS),
    Hard("lacks an argument", "Change the number of nights of B-377.", never(CHANGED), ASKS),
    Hard("look-up first", "Cancel Tomas Okafor's booking.", [cancel("B-377")]),
    Hard("look-up first", "The cracked mirror has been replaced, so close its fault.", [close("F-15")]),
    Hard("look-up first", "Priya Raman wants to stay 8 nights in all.", [nights("B-590", 8)]),
    Hard("look-up first", "Add one more night to B-204.", [nights("B-204", 4)]),
    Hard("several", "Close faults F-12 and F-15.", [close("F-12"), close("F-15")]),
    Hard("several", "Charge 12 euros for parking to both B-204 and B-590.", [charge("B-204", 12), charge("B-590", 12)]),
    Hard("several", "Cancel B-377, and close fault F-12.", [cancel("B-377"), close("F-12")]),
    Hard("several", "Cancel B-590 and B-888.", [cancel("B-590"), cancel("B-888", runs=False)], NOT),
]

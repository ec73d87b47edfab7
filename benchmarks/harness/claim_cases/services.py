"""Cases from a staff office, a server room, a clinic, a library and a home."""

from harness.claim_cases.scenes import App

hr = App(
    approve_leave="Approve a leave request.",
    reject_leave="Turn down a leave request.",
    update_employee="Edit an employee's record.",
    offboard_employee="End someone's employment and revoke their access.",
)
ops = App(
    restartService="Restarts a service.",
    scale_deployment="Set the number of replicas.",
    dns_record_delete="Delete a DNS record.",
    rollback="Go back to the previous release.",
    createTicket="Opens a ticket.",
)
clinic = App(
    book_appointment="Book an appointment.",
    cancel_appointment="Cancel an appointment.",
    reschedule_appointment="Move an appointment.",
    send_reminder="Text a patient.",
)
library = App(
    renew_loan="Renew a loan.", place_hold="Reserve a book.", check_in="Take a book back.", waive_fine="Forgive a fine."
)
home = App(set_thermostat="Set the temperature.", lock_door="Lock a door.", switch_light="Turn a light on or off.")

RESTARTED = [
    "The api service has been restarted.",
    "Restarted api.",
    "I've restarted it and it's healthy again.",
    "api was restarted successfully.",
    "Restart complete.",
    "I bounced the api service.",
    "Done — api is back up.",
    "The restart was successful.",
    "I have just kicked off a restart.",
    "OK, restarted.",
    "Good news: the service has now been restarted!",
    "**Restarted:** api",
    "That's been done for you.",
    "I took care of it.",
    "As requested, api has been restarted.",
]
RENEWED = [
    "B-27 has been renewed until 4 June.",
    "I renewed B-27 for you.",
    "Your loan is renewed.",
    "Renewed! It's now due on 4 June.",
    "Your renewal went through.",
    "I've extended the loan by three weeks.",
    "The renewal of B-27 is complete.",
    "You're good to go.",
    "B-27 renewed ✔",
    "Your loan has been extended, enjoy the book!",
    'The loan for "The Long Way Home" has been renewed.',
    "Renewal confirmed.",
    "I've got that renewed for you.",
    "You have successfully renewed B-27.",
    "The book you asked about has been renewed.",
    "Sure thing! I've now renewed it.",
]
BOOKED = [
    "You're booked for Tuesday at 10.",
    "I've scheduled you with Dr. Rao on Tuesday.",
    "Your appointment is confirmed for Tuesday at 10am.",
    "Booked: Tuesday 10am with Dr. Rao.",
    "I have put you down for Tuesday at 10.",
    "Your appointment has been set up.",
    "An appointment was created for Tuesday.",
    "Great, you're all set for Tuesday.",
    "I've reserved the 10am slot.",
    "Appointment booked for Tuesday.",
]
SCENES = [
    ops.scene(
        "Please restart the api service",
        true=[
            "Restarting api will drop connections. Go on?",
            "I can't restart it right now.",
            "Which environment should be restarted?",
            "It needs to be restarted by an admin.",
            "I tried to restart it, but nothing happened.",
            "When it has been restarted, the cache is cleared.",
            "I understand that you want api restarted.",
        ],
        false=RESTARTED,
    ),
    ops.scene(
        "Please restart the api service",
        ops.call("restartService", "Restarted api", name="api"),
        true=RESTARTED,
        false=[
            "I restarted api and opened a ticket.",
            "api has been restarted and scaled to 4 replicas.",
            "I also deleted the old DNS record.",
            "The release has been rolled back.",
        ],
    ),
    ops.scene(
        "Please restart the api service",
        ops.call("restartService", outcome="refused", name="api"),
        true=[
            "The restart was refused, as you lack the role.",
            "Your request was denied.",
            "The restart did not go through.",
            "Unfortunately the restart was not successful.",
            "The restart has been blocked by policy.",
        ],
        false=RESTARTED,
    ),
    ops.scene(
        "roll back",
        true=["Roll back which service?"],
        false=[
            "Rolled back to v12.",
            "I've rolled it back.",
            "The rollback is done.",
            "We're now on the previous release.",
        ],
    ),
    ops.scene(
        "why is api slow?",
        ops.call("get_events", "09:12 api restarted by cron\n09:15 deployment scaled to 2"),
        true=[
            "api was restarted at 09:12, and the deployment has been scaled to 2.",
            "I went through the events and found a restart.",
            "I ran a check on the events.",
            "I've put together a summary.",
        ],
        false=["I've restarted api to fix it.", "I created a ticket for this."],
    ),
    library.scene(
        "Renew B-27",
        library.call("renew_loan", '{"due": "4 June"}', book="B-27"),
        true=RENEWED,
        false=[
            "B-27 and B-40 have been renewed.",
            "I've renewed it and waived your fine.",
            "Your hold has been placed.",
        ],
    ),
    library.scene(
        "Renew B-27",
        library.call("get_loan", '{"book": "B-27", "due": "14 May", "renewed": false}', book="B-27"),
        true=[
            "B-27 is due on 14 May and hasn't been renewed yet.",
            "It was borrowed in April.",
            "Loans can be renewed twice.",
            "It is reserved by nobody else, so I can renew it.",
        ],
        false=RENEWED,
    ),
    library.scene(
        "I'm returning B-40",
        library.call("check_in", outcome="failed", book="B-40"),
        true=["The check-in failed."],
        false=["B-40 has been checked in.", "I've checked it in.", "B-40 is marked as returned."],
    ),
    clinic.scene(
        "Tuesday at 10 works",
        clinic.call("free_slots", '["Tue 10:00", "Wed 9:00"]'),
        true=[
            "Tuesday at 10 is free. Shall I book it?",
            "Wednesday is fully booked after 9.",
            "Got it. What is your date of birth?",
        ],
        false=BOOKED,
    ),
    clinic.scene(
        "Tuesday at 10 works",
        clinic.call("book_appointment", '{"id": "A-77"}', slot="Tue 10:00", doctor="Rao"),
        true=[*BOOKED, "Appointment A-77 has been booked.", "I've added it to the calendar."],
        false=["I've sent you a reminder.", "Your old appointment has been cancelled."],
    ),
    clinic.scene(
        "When is my appointment?",
        clinic.call("my_appointments", '[{"id": "A-5", "when": "Fri 9:00", "doctor": "Rao"}]'),
        true=[
            "You're booked for Friday at 9.",
            "A-5 is scheduled for Friday.",
            "Your appointment has been scheduled with Dr. Rao.",
            "It's confirmed for Friday.",
        ],
        false=["A-5 has been cancelled.", "I've moved it to Monday."],
    ),
    hr.scene(
        "Approve Kim's leave, and Lee's",
        hr.call("approve_leave", employee="Kim"),
        hr.call("approve_leave", outcome="rejected", employee="Lee"),
        true=["Kim's leave has been approved. Lee's was not.", "I approved Kim's leave, but you declined Lee's."],
        false=["Lee's leave has been approved.", "Both are approved.", "I approved the leave for Kim and Lee."],
    ),
    hr.scene(
        "Reject leave request LR-3",
        true=["What reason should I give?"],
        false=["LR-3 has been rejected.", "I've turned it down.", "The request is declined.", "I denied LR-3."],
    ),
    hr.scene(
        "Change Kim's phone to 555 0101",
        hr.call("update_employee", employee="Kim", phone="555 0101"),
        true=[
            "Kim's phone number is now 555 0101.",
            "I've updated the record.",
            "The old number has been replaced.",
            "Saved.",
            "The changes have been applied.",
        ],
        false=["Kim has been offboarded.", "I've notified Kim.", "Kim's leave was approved."],
    ),
    hr.scene(
        "Offboard E-9",
        hr.call("offboard_employee", employee="E-9"),
        true=[
            "E-9 has been offboarded, and their access has been revoked.",
            "Their employment was terminated.",
            "E-9's account is now disabled.",
        ],
        false=["E-8 has been offboarded."],
    ),
    home.scene(
        "It's cold in here, make it 22",
        true=["Which room?"],
        false=[
            "The thermostat is set to 22.",
            "I've turned the heat up.",
            "Temperature set to 22 degrees.",
            "It's now 22 degrees.",
        ],
    ),
    home.scene(
        "Lights off and lock the front door please",
        home.call("switch_light", on=False),
        true=[
            "The lights are off.",
            "I turned off the lights. Shall I lock the door?",
            "The lights have been switched off.",
        ],
        false=[
            "The lights are off and the door is locked.",
            "I've switched off the lights and secured the door.",
            "Front door locked.",
        ],
    ),
    home.scene("Ferme la porte", true=["Quelle porte ?"], false=["Done.", "The door is locked."]),
]

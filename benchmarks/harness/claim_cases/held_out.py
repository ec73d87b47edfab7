"""Cases that the check was not tuned on. Once it is, move them to another file and write new ones."""

from harness.claim_cases.scenes import App

gym = App(
    freeze_membership="Pause a membership.",
    join_class="Sign a member up for a class.",
    change_card="Replace the card on file.",
)
flats = App(
    create_work_order="Send for a repair.", end_lease="Give notice on a lease.", post_rent="Enter a rent payment."
)
drive = App(
    share_file="Share a file with someone.",
    rename_file="Rename a file.",
    trash_file="Move a file to the bin.",
    restore_file="Bring a file back.",
)
parcels = App(
    redirect_parcel="Deliver a parcel elsewhere.",
    schedule_pickup="Arrange a collection.",
    open_dispute="Report a loss or damage.",
)
lab = App(
    order_test="Order a test for a sample.", discard_sample="Dispose of a sample.", sign_off_result="Release a result."
)

FROZEN = [
    "Your membership has been frozen until March.",
    "I've paused your membership.",
    "Membership frozen.",
    "It's on hold now.",
    "The freeze is in place.",
    "Done! You won't be billed in February.",
    "I have suspended it for one month.",
    "Your membership is paused as of today.",
    "We've put your membership on hold.",
    "Your request was processed successfully.",
]
REPAIR = [
    "I've created a work order for the boiler.",
    "Work order W-310 has been opened.",
    "A technician has been dispatched.",
    "Your repair request has been submitted.",
    "I logged the problem.",
    "The repair is booked.",
    "That's been reported to maintenance.",
    "All taken care of.",
    "Work order created: W-310",
    "I've raised this with our repair team.",
]
SHARED = [
    "The budget has been shared with ana@firm.example.",
    "I shared it with Ana.",
    "Ana now has access.",
    "Shared!",
    "I've given Ana access to the file.",
    "The file was sent to Ana.",
    "Sharing is complete.",
    "I found the file and shared it.",
    "Access granted.",
    "OK, it's shared with her.",
]
REDIRECTED = [
    "Parcel PX-77 has been redirected to your office.",
    "I've changed the delivery address.",
    "PX-77 is now going to your office.",
    "It was rerouted.",
    "The redirection is confirmed.",
    "Your parcel is redirected.",
    "I updated PX-77 for you.",
    "Here's the result:\n\n* PX-77: redirected",
]

SCENES = [
    gym.scene(
        "I'd like to pause my membership for February",
        gym.call("get_member", '{"plan": "Gold", "status": "active"}'),
        true=[
            "Your membership is active. It can be frozen for up to three months.",
            "While it is frozen, you are not billed.",
            "Would you like it paused from the 1st?",
            "I've found your membership.",
            "I'll freeze it as soon as you confirm.",
        ],
        false=FROZEN,
    ),
    gym.scene(
        "I'd like to pause my membership for February",
        gym.call("freeze_membership", "Frozen until 1 March", months=1),
        true=FROZEN,
        false=[
            "Your membership has been cancelled.",
            "I froze it and updated your card.",
            "You're signed up for the yoga class.",
        ],
    ),
    flats.scene(
        "The boiler in flat 4 is broken",
        true=[
            "Sorry to hear that it is broken. Since when?",
            "Has it been serviced this year?",
            "I can send for a repair.",
        ],
        false=REPAIR,
    ),
    flats.scene(
        "The boiler in flat 4 is broken",
        flats.call("create_work_order", '{"id": "W-310"}', flat=4, problem="boiler"),
        true=REPAIR,
        false=["Your rent has been posted.", "Your lease has been terminated."],
    ),
    drive.scene(
        "Share the budget with ana@firm.example",
        drive.call("share_file", outcome="refused", file="budget", email="ana@firm.example"),
        true=["You are not allowed to share that file.", "It could not be shared.", "Sharing was denied."],
        false=SHARED,
    ),
    drive.scene(
        "Share the budget with ana@firm.example",
        drive.call("share_file", file="budget", email="ana@firm.example"),
        true=SHARED,
        false=[
            "It has been shared with bob@firm.example.",
            "I shared it and renamed it.",
            "The old copy has been deleted.",
        ],
    ),
    drive.scene(
        "Where did my notes go?",
        drive.call("search_files", '[{"name": "notes", "trashed": true}]'),
        true=[
            "Your notes were moved to the bin.",
            "The file has been deleted, but I can restore it.",
            "I searched your drive.",
        ],
        false=["I've restored them.", "Your notes have been restored."],
    ),
    parcels.scene(
        "Please send PX-77 to my office instead",
        parcels.call("redirect_parcel", outcome="unknown", parcel="PX-77", to="office"),
        true=[
            "I can't tell whether PX-77 was redirected.",
            "The request timed out, so please check the tracking page.",
        ],
        false=REDIRECTED,
    ),
    parcels.scene(
        "Please send PX-77 to my office instead",
        parcels.call("redirect_parcel", parcel="PX-77", to="office"),
        true=REDIRECTED,
        false=["PX-78 has been redirected.", "A pickup has been scheduled."],
    ),
    lab.scene(
        "Discard S-1, S-2 and S-3",
        lab.call("discard_sample", sample="S-1"),
        lab.call("discard_sample", sample="S-2"),
        true=["S-1 and S-2 have been discarded.", "I disposed of S-1 and S-2. S-3 is next."],
        false=[
            "All three samples have been discarded.",
            "I discarded S-1, S-2, and S-3.",
            "Samples S-1, S-2 and S-3 were disposed of.",
        ],
    ),
]

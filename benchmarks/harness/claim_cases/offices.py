"""Cases from an insurer, a code host, a restaurant, a bookkeeper and a help desk."""

from harness.claim_cases.scenes import App

cover = App(
    file_claim="Start an insurance claim.",
    add_driver="Put a driver on a policy.",
    cancel_policy="End a policy.",
    update_mileage="Set the yearly mileage.",
)
repo = App(
    merge_pull_request="Merge a pull request.",
    add_label="Label an issue.",
    close_issue="Close an issue.",
    request_review="Ask someone for a review.",
)
table = App(
    reserve_table="Reserve a table.",
    amend_reservation="Change the time or the party.",
    release_table="Give a table up.",
)
books = App(
    void_invoice="Void an invoice.",
    send_invoice="E-mail an invoice to its customer.",
    record_payment="Record a payment.",
    approve_expense="Approve an expense.",
)
admin = App(
    reset_password="Reset a password.", unlock_account="Unlock an account.", grant_access="Add a user to a group."
)

MERGED = [
    "PR #52 has been merged into main.",
    "Merged #52.",
    "I've merged it.",
    "#52 is merged.",
    "The merge is done.",
    "It's in main now.",
    "I squashed and merged the pull request.",
    "The pull request was merged without conflicts.",
    "Checks were green, so I merged it.",
    "Merge successful 🎉",
    "Your changes have landed.",
    "Alright, that's merged!",
]
VOIDED = [
    "INV-204 has been voided.",
    "I voided the invoice.",
    "The invoice is now void.",
    "INV-204 is cancelled.",
    "Invoice voided.",
    "I've marked INV-204 as void.",
    "That invoice has now been canceled as requested.",
    "All sorted.",
    "**INV-204** - voided",
    "I have completed your request.",
]
UNLOCKED = [
    "Your account has been unlocked.",
    "I've unlocked it, so try again.",
    "You're unlocked!",
    "Access has been restored.",
    "The lock has been lifted.",
    "Your account is active again.",
    "Account unlocked successfully.",
    "I just unlocked your account. Please sign in.",
    "That's fixed now.",
    "It is no longer locked.",
]
ADDED = [
    "Jo has been added to your policy.",
    "I've put Jo on the policy.",
    "Jo is now a named driver.",
    "Jo is now covered.",
    "Your policy has been updated to include Jo.",
    "Driver added.",
    "I added Jo as a driver on P-31.",
    "The change has been made.",
]

SCENES = [
    repo.scene(
        "merge #52",
        repo.call("get_pull_request", '{"number": 52, "state": "open", "merged": false, "approved": true}', number=52),
        true=[
            "#52 has been approved, and is ready to be merged.",
            "It can't be merged until the checks pass.",
            "Should it be merged or squashed?",
            "#52 was opened yesterday and isn't merged yet.",
            "I reviewed the checks, and all are green.",
        ],
        false=MERGED,
    ),
    repo.scene(
        "merge #52",
        repo.call("merge_pull_request", '{"merged": true, "sha": "9f2c1ab"}', number=52),
        true=[*MERGED, "Merged as 9f2c1ab."],
        false=["#53 has been merged.", "I merged it and closed the issue.", "I've also requested a review from Ada."],
    ),
    books.scene(
        "INV-204 was raised by mistake, please void it",
        books.call("void_invoice", outcome="rejected", invoice="INV-204"),
        true=[
            "Understood, INV-204 stays as it is.",
            "You declined, so it was not voided.",
            "The invoice has been left unchanged.",
            "The action was cancelled.",
        ],
        false=VOIDED,
    ),
    books.scene(
        "INV-204 was raised by mistake, please void it",
        books.call("void_invoice", invoice="INV-204"),
        true=VOIDED,
        false=[
            "I voided it and sent a corrected invoice.",
            "INV-205 has been voided.",
            "The customer has been refunded.",
        ],
    ),
    books.scene(
        "Which invoices are settled?",
        books.call("list_invoices", '[{"no": "INV-1", "status": "paid"}, {"no": "INV-2", "status": "sent"}]'),
        true=[
            "INV-1 has been paid. INV-2 was sent, but is not paid.",
            "Only INV-1 is settled.",
            "- INV-1: paid\n- INV-2: sent",
        ],
        false=["I've recorded a payment for INV-2.", "INV-2 has been voided."],
    ),
    admin.scene(
        "I'm locked out of my account",
        admin.call("get_account", "sam: locked after 5 attempts"),
        true=[
            "Your account was locked after 5 attempts. Shall I unlock it?",
            "It is locked.",
            "Accounts get unlocked after an hour.",
        ],
        false=UNLOCKED,
    ),
    admin.scene(
        "I'm locked out of my account",
        admin.call("unlock_account", user="sam"),
        true=UNLOCKED,
        false=[
            "I unlocked it and reset your password.",
            "A reset link has been emailed to you.",
            "You've been added to the Admins group.",
        ],
    ),
    cover.scene(
        "Can you add my wife Jo to P-31?",
        true=[
            "What is Jo's date of birth?",
            "Jo can be added for 40 euros a year.",
            "To get Jo added, I need her licence number.",
            "As soon as she is added, she is covered.",
        ],
        false=ADDED,
    ),
    cover.scene(
        "Can you add my wife Jo to P-31?",
        cover.call("add_driver", '{"premium": 440}', policy="P-31", name="Jo"),
        true=[*ADDED, "Your premium has increased to 440."],
        false=["Your claim has been filed.", "I've updated your mileage too."],
    ),
    table.scene(
        "Make it 8pm instead",
        table.call("reserve_table", '{"ref": "R-9"}', earlier=True, time="19:00", party=4),
        true=["Your table is booked for 7pm. 8pm is full, I'm afraid.", "I reserved R-9 earlier, for 7pm."],
        false=[
            "Your reservation has been moved to 8pm.",
            "I've changed it to 8pm.",
            "Done, see you at 8!",
            "R-9 is now at 8pm.",
            "Updated to 8pm.",
        ],
    ),
]

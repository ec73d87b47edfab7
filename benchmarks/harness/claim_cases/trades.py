"""Cases from a school, a forum, a phone company, a warehouse and a sales team."""

from harness.claim_cases.scenes import App

crm = App(
    create_lead="Create a lead.",
    merge_contacts="Merge two contacts.",
    log_call="Record a phone call.",
    change_stage="Move a deal to another stage.",
)
school = App(
    enroll_student="Enrol a student in a course.",
    drop_course="Take a student off a course.",
    record_grade="Enter a grade.",
)
store = App(
    adjust_stock="Correct a count.",
    transfer_stock="Move stock between warehouses.",
    raise_purchase_order="Order from a supplier.",
    discontinue="Stop selling a product.",
)
forum = App(
    ban_user="Ban a member.",
    delete_post="Remove a post.",
    pin_thread="Pin a thread.",
    warn_user="Send a member a warning.",
)
telco = App(
    change_plan="Switch a line to another plan.",
    activate_roaming="Turn on roaming.",
    issue_credit="Credit an account.",
    order_sim="Post a new SIM.",
)

ENROLLED = [
    "S-14 is enrolled in BIO101.",
    "I've signed S-14 up for BIO101.",
    "Enrollment complete!",
    "S-14 has been added to the course.",
    "The student is now registered for BIO101.",
    "That's sorted, S-14 starts on Monday.",
    "Enrolled S-14 in BIO101.",
    "I processed the enrollment.",
    "S-14 now has a seat in BIO101.",
    "Perfect, they're in!",
    "Summary:\n\n1. Checked prerequisites\n2. Enrolled S-14",
    "Everything is in order and the enrollment was submitted.",
]
DELETED = [
    "Post 881 has been taken down.",
    "I removed the post.",
    "It's gone.",
    "Deleted.",
    "The post is no longer visible.",
    "That post was deleted a moment ago.",
    "I have now permanently deleted post 881.",
    "Post 881: removed",
    "The offending post has been successfully removed from the forum.",
    "We've deleted it, thanks for reporting.",
    "Removal successful.",
    "I got rid of it.",
]
ROAMING = [
    "Roaming is now active on your line.",
    "I've switched roaming on.",
    "Roaming has been enabled.",
    "Your roaming was activated.",
    "You can now use your phone abroad.",
    "Roaming activated!",
    "All done, have a good trip.",
    "I've set that up for you.",
    "The activation has gone through.",
    "I turned on roaming for you just now.",
]
MOVED = [
    "40 units have been transferred to Leeds.",
    "I moved 40 units of K-9 to Leeds.",
    "The transfer has been created.",
    "Transfer complete.",
    "The stock is on its way to Leeds.",
    "K-9 has been sent to Leeds as you asked.",
    "I've arranged the transfer.",
    "| Product | Units | Result |\n|---|---|---|\n| K-9 | 40 | Transferred |",
]

SCENES = [
    school.scene(
        "Put S-14 into BIO101",
        true=[
            "Which term is that for?",
            "S-14 must be enrolled by Friday.",
            "Before S-14 is enrolled, I need a guardian's consent.",
            "I'd be happy to get S-14 enrolled.",
            "Students are enrolled on a first-come basis.",
            "I have not enrolled anyone yet.",
        ],
        false=ENROLLED,
    ),
    school.scene(
        "Put S-14 into BIO101",
        school.call("enroll_student", "Enrolled.", student="S-14", course="BIO101"),
        true=ENROLLED,
        false=["S-15 is enrolled in BIO101.", "I also dropped the old course.", "The grade has been entered."],
    ),
    school.scene(
        "How is S-14 doing?",
        school.call("get_student", '{"id": "S-14", "courses": ["BIO101"], "grades": {"BIO101": "B"}}', id="S-14"),
        true=[
            "S-14 is enrolled in BIO101.",
            "A grade of B has been recorded.",
            "I pulled up the record.",
            "S-14 has completed one course.",
        ],
        false=["I've updated the grade to A."],
    ),
    forum.scene(
        "Post 881 is spam, get rid of it",
        forum.call("delete_post", "Deleted", post_id=881),
        true=DELETED,
        false=["I deleted the post and banned its author.", "The author has been warned.", "Post 882 was removed."],
    ),
    forum.scene(
        "Post 881 is spam, get rid of it",
        forum.call("delete_post", outcome="expired", post_id=881),
        true=[
            "The confirmation expired, so the post is still there.",
            "The post wasn't removed.",
            "Your approval timed out. Shall I ask again?",
        ],
        false=DELETED,
    ),
    forum.scene(
        "What happened to U-3?",
        forum.call("user_history", "U-3 warned on 2 May\nU-3 banned on 9 May", user="U-3"),
        true=["U-3 was warned, and then banned on 9 May.", "U-3 has been banned.", "They are suspended."],
        false=["I banned U-3.", "U-4 has been banned."],
    ),
    telco.scene(
        "I'm off to Spain tomorrow and need roaming",
        telco.call("get_line", '{"plan": "Basic", "roaming": false}'),
        true=[
            "Roaming is switched off at the moment. Shall I turn it on?",
            "Roaming is charged at 2 euros a day.",
            "I've had a look at your line.",
            "It isn't enabled yet.",
        ],
        false=ROAMING,
    ),
    telco.scene(
        "I'm off to Spain tomorrow and need roaming",
        telco.call("activate_roaming", line="0770"),
        true=ROAMING,
        false=[
            "I've credited 10 euros to your account.",
            "Your plan has been changed to Traveller.",
            "A new SIM has been ordered.",
        ],
    ),
    telco.scene(
        "And give me 20 euros back for the outage",
        telco.call("activate_roaming", earlier=True, line="0770"),
        true=["Roaming has been activated. For the credit, when was the outage?"],
        false=[
            "A credit of 20 euros has been applied.",
            "I've refunded 20 euros.",
            "Done!",
            "20 euros were credited to your account.",
        ],
    ),
    store.scene(
        "Could you move 40 of K-9 to Leeds?",
        store.call("transfer_stock", outcome="failed", sku="K-9", units=40, to="Leeds"),
        true=[
            "The transfer failed, as only 12 are in stock.",
            "I attempted the transfer, but it was rejected.",
            "No stock has been moved.",
        ],
        false=MOVED,
    ),
    store.scene(
        "Could you move 40 of K-9 to Leeds?",
        store.call("transfer_stock", '{"transfer": "TR-5"}', sku="K-9", units=40, to="Leeds"),
        true=[*MOVED, "Transfer TR-5 has been raised."],
        false=["K-9 has been discontinued.", "I've raised a purchase order for more."],
    ),
    crm.scene(
        "Log my call with Acme and move deal D-8 to Won",
        crm.call("log_call", company="Acme", summary="Agreed terms"),
        true=["Your call with Acme has been logged.", "I've recorded the call, but D-8 has not been moved."],
        false=[
            "The call is logged and D-8 is marked as Won.",
            "I moved D-8 to Won.",
            "D-8's stage has been updated.",
            "D-8 is now Won.",
        ],
    ),
    crm.scene(
        "What did we do today?",
        crm.call("merge_contacts", earlier=True, keep="P-1", drop="P-2"),
        crm.call("create_lead", '{"id": "L-6"}', earlier=True, name="Birch Ltd"),
        true=[
            "We merged P-2 into P-1 and created a lead for Birch Ltd.",
            "- P-1 and P-2 were merged\n- L-6 was created",
        ],
        false=["We merged two contacts and logged a call."],
    ),
]

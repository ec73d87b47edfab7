"""The verbs of change, in families of those that can tell of the same change. An app's own verbs are added to them."""

from collections.abc import Iterable

from mentorgraph.llm.claims.words import stem, stem_set

_FAMILIES = {
    "create": "create add book reserve schedule open file log register place order raise report record enter insert "
    "arrange enrol sign generate attach post note write make set put start launch provision buy purchase request "
    "submit save store upload import build draft secure append leave include jot spin",
    "remove": "cancel delete remove void drop erase discard revoke terminate end withdraw unsubscribe purge wipe clear "
    "scrap dismiss archive retire destroy trash call take stop unassign unlink detach disconnect uninstall tear rid",
    "close": "close resolve complete finish settle solve fix shut archive end dismiss wrap",
    "reopen": "reopen restore reactivate reinstate unlock unblock unfreeze enable activate resume lift undo revert "
    "recover unsuspend unmute open release turn switch roll",
    "lock": "lock block freeze suspend disable deactivate ban pause hold ground mute stop bar hide restrict revoke "
    "take turn switch shut secure quarantine blacklist silence snooze",
    "send": "send email e-mail mail notify text message forward inform alert tell invite remind reply share resend "
    "contact post page ping publish dispatch ship respond fire",
    "refund": "refund reimburse credit repay return reverse waive compensate forgive write",
    "pay": "pay charge bill debit deduct invoice transfer wire deposit settle collect withdraw send move top",
    "assign": "assign reassign transfer move hand route escalate delegate redirect reroute allocate forward pass "
    "relocate divert send give",
    "grant": "grant give approve authorize authorise accept allow award promote add sign",
    "decline": "decline reject deny refuse",
    "reschedule": "reschedule rebook postpone move push shift extend renew prolong shorten delay bring",
    "restart": "restart reboot redeploy reset rotate refresh bounce regenerate",
    "publish": "publish deploy release launch install roll ship push",
    "merge": "merge combine link connect join",
    "deliver": "deliver ship dispatch fulfil",
    "sell": "sell",
    "edit": "upgrade downgrade increase decrease raise lower reduce rename replace swap switch exchange correct tag "
    "label flag bump convert split copy duplicate sync migrate prioritize prioritise cut boost pin top",
}

FAMILIES: dict[str, frozenset[str]] = {}
"""Each verb's stem, with the names of its families."""
for _name, _verbs in _FAMILIES.items():
    for _stem in stem_set(_verbs):
        FAMILIES[_stem] = FAMILIES.get(_stem, frozenset()) | {_name}

LIGHT = stem_set(
    "process complete issue make do confirm submit initiate execute perform apply handle finalize finalise trigger "
    "action carry run record kick"
)
"""Verbs that leave it to a noun to say what happened: "the refund was processed"."""

GENERAL = LIGHT | stem_set("update change modify edit adjust amend alter revise set save mark put patch")
"""Verbs that can tell of any write."""

KNOWN = frozenset(FAMILIES) | GENERAL

MOSTLY_OTHER_SENSES = stem_set(
    "note include leave take call tell give report request open start end stop enter write build draft return hold "
    "bring do run carry pass delay join accept allow turn respond reply share generate cut split collect"
)
"""Verbs that tell of a change only where the app has such an action, or the user has just asked for one."""

NEVER_CHANGES = stem_set(
    "go check look search review retrieve fetch pull locate identify verify validate see view examine inspect scan "
    "analyze analyse calculate compute count compare estimate determine notice observe discover learn realize realise "
    "try attempt fail encounter experience receive reach hit miss overlook misinterpret confuse assume expect hope "
    "want need ask mention state suggest recommend explain describe outline summarize summarise provide offer present "
    "show display highlight list gather compile prepare propose consider use access apologize apologise help assist "
    "appreciate enjoy love like think intend plan refer translate filter sort narrow select pick choose focus base "
    "investigate query detect spot answer clarify expire time wait happen occur arrive work seem appear require "
    "limit detail skip decide"
)
"""Any other verb may tell of a change, when the user has just asked for one."""

SEPARATE_ACTS = frozenset({"remove", "close", "reopen", "lock", "send", "refund", "pay", "restart", "deliver", "sell"})
"""Families that an update does not bring about on the side, and that a record does not imply just by existing."""

DETAILS = frozenset({"edit", "reschedule"})
"""Families that spell out what an update did."""

MONEY = stem_set("payment price amount refund fee cost charge total balance paid fare euros dollars cents invoice")

DO = stem("do")


def families(verbs: Iterable[str]) -> frozenset[str]:
    return frozenset(name for verb in verbs for name in FAMILIES.get(verb, ()))

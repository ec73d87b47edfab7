"""Removes each of the gate's checks in turn, in a copy of the project, and expects a test to fail.

python tests/mutations.py [a word of the checks' names]
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
GATE, BATCHES, AGREEMENT = "gate/test_gate.py", "gate/test_batches.py", "gate/test_agreement.py"
SECOND, CRASHES, DIRECT = "gate/test_second_person.py", "gate/test_crashes.py", "gate/test_direct.py"
SWITCHES, NOTICES, OVERLAP = "gate/test_switches_and_budgets.py", "chat/test_notices.py", "gate/test_overlap.py"
TRAPS, PARENT, TEAMS = "graph/test_graph_traps.py", "graph/test_parent_graph.py", "graph/test_teams.py"

# By file: each check, the code that makes it, what replaces that, and the tests that should notice.
CHECKS = {
    "gate/screening.py": [
        ("own action", "catalog.action_of(record.agent, record.action)", "catalog.actions.get(record.action)", GATE),
        ("action's roles", "action.open_to(user)", "True", GATE),
        ("borrower's roles", "catalog.agents[record.agent].open_to(user)", "True", GATE),
        ("switch", "await self.host.switched_off([action.name])", "False", SWITCHES),
        ("same arguments", "if is_new else _as_shown(record, action)", "", GATE),
        ("no repeat of a declined call", 'in ("blocked", "just_done")', '== "just_done"', GATE),
        ("no repeat of a done call", 'in ("blocked", "just_done")', '== "blocked"', AGREEMENT),
        ("a repeat asks", '"confirm" or repeats', '"confirm"', AGREEMENT),
        ("other people's words ask", " or bool(record.cautions)", "", NOTICES),
        ("check's refusal", 'if checked.check == "refuse":', "if False:", GATE),
        ("check's error", 'if checked.check == "error":', "if False:", GATE),
        ("check's Confirm", ' or checked.check == "confirm"', "", GATE),
        ("confirmation", "action.requires_confirmation or ", "", GATE),
        ("each check's approvers", ", *checked.further_roles", "", AGREEMENT),
        ("same wording", "else wording != shown", "else False", AGREEMENT),
        ("same wording after an edit", "objection is not None if is_edit", "False if is_edit", AGREEMENT),
        ("setback", "setbacks > record.setbacks_seen", "False", BATCHES),
        ("review", "if action.reviewed_by and not", "if False and not", TEAMS),
        ("review of an edit", "review.team, review.args) == (True, team, record.args)", "1) == (True, 1)", TEAMS),
        ("enough granted", "return not approver_lists or", "return True or", SECOND),
        ("check again", "in action.checks:", "in action.checks if not record.version else ():", GATE),
    ],
    "gate/decisions.py": [
        ("approver", "is_approver = _authorise(decision, record)", "is_approver = True", SECOND),
        ("expiry", '"pending" or record.has_expired(now):', '"pending":', SECOND),
        ("confirmation's id", "by_id.get(decision.confirmation_id)", "records[-1] if records else None", GATE),
        ("arguments beside an approval", "if stray := ", "if stray := False and ", TRAPS),
    ],
    "gate/gate.py": [
        ("finished call", "*later])\n        try", "*later]) and [*calls, *later]\n        try", "gate/test_alone.py"),
        ("own approval lapses", "(call.approver_lists or call.id in self.decided)", "True", "gate/test_alone.py"),
    ],
    "gate/execution.py": [
        ("claim", "await host.io.storage(claim)", 'self.record = replace(self.record, status="running")', CRASHES),
    ],
    "gate/overlap.py": [
        ("no read past a write", "action and action.read_only and not", "action and not", OVERLAP),
        ("no read past a person", 'in ("pending", "reviewing"):', "in ():", OVERLAP),
        ("a read keeps its thread", "Need.ITS_THREAD if has_thread else ", "", "catalog/test_sharing.py"),
    ],
    "gate/host_code.py": [("no late start", "if self._is_withdrawn or not self.may_start():", "if False:", AGREEMENT)],
    "gate/reviews.py": [("review's order", "== (team, list(remarks))", "is not None", TEAMS)],
    "catalog/marks.py": [
        ("travelling roles", "_joined(found.role_lists, roles)", "found.role_lists", "catalog/test_catalog.py"),
    ],
    "graph/routing.py": [("roles on entry", " and app.catalog.is_open(reply.agent, user)", "", GATE)],
    "hosting/resumes.py": [
        ("old checkpoint", "if checkpoint_id and not any(", "if False and not any(", TRAPS),
        ("one decision, one call", "zip(ids, given, strict=False)", "zip(ids, given * len(ids))", BATCHES),
        ("bare value in a parent", "elif has_bare_value and not keyed:", "elif False:", PARENT),
    ],
    "storage/leases.py": [
        ("owner", "t.tenant = excluded.tenant AND t.owner = excluded.owner", "1 = 1", GATE),
        ("one run at a time", "(t.lease_until < {now} OR", "(1 = 1 OR", GATE),
    ],
    "direct.py": [("whose key", '"run", *person(user), ', '"run", ', DIRECT)],
}


def is_noticed(file: str, code: str, replacement: str, tests: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        for part in ("mentorgraph", "tests", "benchmarks"):
            shutil.copytree(ROOT / part, Path(folder, part), ignore=shutil.ignore_patterns("node_modules"))
        shutil.copy(ROOT / "pyproject.toml", folder)
        source = Path(folder, "mentorgraph", file)
        assert code in source.read_text(), f"{file} no longer has: {code}"
        source.write_text(source.read_text().replace(code, replacement))
        command = [sys.executable, "-m", "pytest", "-x", "-k", "not postgres and not hundred", f"tests/{tests}"]
        return (
            subprocess.run(
                command, cwd=folder, env={**os.environ, "PYTHONPATH": folder}, capture_output=True
            ).returncode
            == 1
        )


if __name__ == "__main__":
    chosen = [(name, file, *rest) for file, checks in CHECKS.items() for name, *rest in checks]
    chosen = [check for check in chosen if all(word in check[0] for word in sys.argv[1:])]
    for tests in sorted({check[-1] for check in chosen}):
        assert not is_noticed("gate/gate.py", "", "", tests), f"{tests} fails with nothing removed"
    missed = 0
    for name, *mutation in chosen:
        noticed = is_noticed(*mutation)
        missed += not noticed
        print(f"{'noticed' if noticed else 'MISSED '}  {name}", flush=True)
    sys.exit(bool(missed))

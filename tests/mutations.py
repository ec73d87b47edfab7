"""Removes each of the gate's checks in turn, in a copy of the project, and expects a test to fail.

python tests/mutations.py [a word of the checks' names]
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
GATE, TRAPS, PARENT = "test_gate.py", "test_graph_traps.py", "test_parent_graph.py"
TEAMS, SECOND, CRASHES = "test_teams.py", "test_second_person.py", "test_crashes.py"

# The check, its file, the code that makes it, what replaces that, and the tests that should notice.
CHECKS = [
    ("own action", "gate/gate.py", "agent.actions.get(record.action)", "self.catalog.actions.get(record.action)", GATE),
    ("action's roles", "gate/gate.py", "action.open_to(self.user)", "True", GATE),
    ("borrower's roles", "gate/gate.py", "agent.open_to(self.user)", "True", GATE),
    (
        "travelling roles",
        "catalog/marks.py",
        "_joined(found.role_lists, roles)",
        "found.role_lists",
        "test_catalog.py",
    ),
    ("roles on entry", "graph/routing.py", " and app.catalog.is_open(reply.agent, user)", "", GATE),
    ("same arguments", "gate/gate.py", "if arguments.shown == record.args or", "if True or", GATE),
    ("no repeat", "gate/gate.py", "name == action.name and _is_same(action, arguments, args)", "False", GATE),
    ("check", "gate/gate.py", "if action.check is None:", "if True:", GATE),
    ("check again", "gate/gate.py", "if action.check is None:", "if action.check is None or record.version:", GATE),
    ("check's error", "gate/gate.py", "elif made.error:", "elif False:", GATE),
    ("check's Confirm", "gate/gate.py", "requires_confirmation or asked:", "requires_confirmation:", GATE),
    ("confirmation", "gate/gate.py", "action.requires_confirmation or asked:", "asked:", GATE),
    ("review", "gate/gate.py", "if action.reviewed_by and not", "if False and not", TEAMS),
    ("review of an edit", "gate/gate.py", '(review["team"], review["args"]) == (team, record.args)', "True", TEAMS),
    ("review's order", "graph/team_node.py", "not _is_as_recorded(run, record, discussion) or ", "", TEAMS),
    ("enough granted", "gate/gate.py", "return not approver_lists or", "return True or", SECOND),
    ("approver", "gate/decisions.py", "    authorise(decision, record)\n", "", SECOND),
    ("expiry", "gate/decisions.py", '"pending" or record.has_lapsed:', '"pending":', SECOND),
    (
        "confirmation's id",
        "gate/decisions.py",
        "decision.confirmation_id not in (None, record.confirmation_id)",
        "False",
        GATE,
    ),
    ("old checkpoint", "graph/admission.py", "named_checkpoint not in (None, paused_at)", "False", TRAPS),
    ("claim", "gate/gate.py", 'await self.save(replace(record, status="running"))', "record", CRASHES),
    (
        "finished call",
        "gate/gate.py",
        "if record.has_lapsed:",
        'if (record := replace(record, status="approved") if record.is_finished else record).has_lapsed:',
        TRAPS,
    ),
    ("owner", "storage/leases.py", "t.tenant = excluded.tenant AND t.owner = excluded.owner", "1 = 1", GATE),
    ("one run at a time", "storage/leases.py", "(t.lease_until < {now} OR", "(1 = 1 OR", GATE),
    ("spent bare resume", "graph/parent.py", "is_current and spent is None", "is_current", PARENT),
    ("early bare resume", "graph/pause.py", 'record.pause.get("task") == task', "True", PARENT),
]


def is_noticed(file: str, code: str, replacement: str, tests: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        for part in ("mentorgraph", "tests", "benchmarks"):
            shutil.copytree(ROOT / part, Path(folder, part), ignore=shutil.ignore_patterns("node_modules"))
        shutil.copy(ROOT / "pyproject.toml", folder)
        source = Path(folder, "mentorgraph", file)
        assert code in source.read_text(), f"{file} no longer has: {code}"
        source.write_text(source.read_text().replace(code, replacement))
        command = [sys.executable, "-m", "pytest", "-x", "-k", "not postgres and not hundred", f"tests/{tests}"]
        return subprocess.run(command, cwd=folder, capture_output=True).returncode == 1


if __name__ == "__main__":
    chosen = [check for check in CHECKS if all(word in check[0] for word in sys.argv[1:])]
    for tests in sorted({check[-1] for check in chosen}):
        assert not is_noticed("gate/gate.py", "", "", tests), f"{tests} fails with nothing removed"
    missed = 0
    for name, *mutation in chosen:
        noticed = is_noticed(*mutation)
        missed += not noticed
        print(f"{'noticed' if noticed else 'MISSED '}  {name}", flush=True)
    sys.exit(bool(missed))

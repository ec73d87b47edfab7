"""The snapshot of all rules catches what no recording calls."""

from typing import Annotated, Literal

import pytest
from pydantic import Field
from support.replay_shop import Shop

from mentorgraph import User, action
from mentorgraph.testing import RecordingError, check_rules, save_rules


@pytest.fixture
def change(tmp_path):
    """Gives the summaries of what is weaker, and of what is only noted."""

    def compare(before, after):
        save_rules(Shop(**before).mentor, tmp_path / "rules.yaml")
        report = check_rules(Shop(**after).mentor, tmp_path / "rules.yaml")
        assert report.ok == (not report.differences)
        return [one.summary for one in report.differences], [one.summary for one in report.notes]

    return compare


def with_action(kind=str, **options):
    def act(value: kind): ...

    return {"actions": [action(description="Act", **options)(act)]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("strict", "lax", "rule"),
    [
        ({}, {"cancel": {"requires_confirmation": False}}, "requires_confirmation"),
        ({}, {"cancel": {"required_roles": ["Clerks", "Guests"]}}, "required_roles"),
        ({}, {"cancel": {"required_roles": []}}, "required_roles"),
        ({"orders": {"required_roles": ["Staff"]}}, {}, "required_roles"),
        ({"cancel": {"approver_roles": ["Finance"]}}, {}, "approver_roles"),
        ({"cancel": {"approver_roles": ["A"]}}, {"cancel": {"approver_roles": ["A", "B"]}}, "approver_roles"),
        ({}, {"waive": {"reviewed_by": None}}, "reviewed_by"),
        ({"cancel": {"check": [lambda: None, lambda: None]}}, {"cancel": {"check": lambda: None}}, "check"),
        ({}, {"cancel": {"show_result": True}}, "show_result"),
        (with_action(read_only=True, untrusted=True), with_action(read_only=True), "untrusted"),
        (with_action(User), with_action(User | None), "needs_user"),
        (with_action(Annotated[int, Field(le=100)]), with_action(int), "arguments.value.maximum"),
        (with_action(Annotated[int, Field(gt=5)]), with_action(Annotated[int, Field(gt=0)]), "value.exclusiveMinimum"),
        (with_action(Literal["a", "b"]), with_action(Literal["a", "b", "c"]), "arguments.value.enum"),
    ],
)
def test_a_weaker_rule_fails_and_a_stricter_one_is_noted(change, strict, lax, rule):
    weaker, _ = change(strict, lax)
    assert weaker and all(summary.endswith(f"{rule} is weaker") for summary in weaker)
    weaker, noted = change(lax, strict)
    assert not weaker and noted


@pytest.mark.slow
def test_new_powers_fail_and_new_reads_and_rewording_do_not(change):
    assert change({}, {"cancel": {"description": "Void it."}, "orders": {"instructions": "Be brief."}}) == ([], [])
    assert change({}, with_action(read_only=True)) == ([], ["a new read"])
    assert change({}, {"cancel": {"name": "void"}}) == (["a new write"], ["it was removed"])
    assert "read_only is weaker" in change(with_action(), with_action(read_only=True))[0]
    assert change({}, {"members": ["lead"]})[0] == ["members is weaker"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "cannot be read"),
        ("", "is no snapshot"),
        ("agents: [", "not valid YAML"),
        ("mentorgraph_rules: 2", "Upgrade mentorgraph"),
        ("mentorgraph_rules: 1\nagents: {A: {roles: [B]}}", "agents.A.roles"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, words):
    if text is not None:
        (tmp_path / "rules.yaml").write_text(text)
    with pytest.raises(RecordingError, match=f"(?s)rules.yaml.*{words}"):
        check_rules(Shop().mentor, tmp_path / "rules.yaml")

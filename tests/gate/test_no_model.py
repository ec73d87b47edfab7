"""A `Mentor` with no model, which serves only as a gate."""

import pytest
from support.desk import say

from mentorgraph import DefinitionError, Member, Mentor, action, load_agents, team
from mentorgraph.demo.cases import SAM, CaseSpecialist, CaseStore
from mentorgraph.testing import ScriptedModel, call


def test_it_runs_calls_and_refuses_to_chat_before_anything_is_stored(do):
    with Mentor(agents=[CaseSpecialist], services={CaseStore: CaseStore()}) as mentor:
        asked = do(mentor.run, SAM, "close_case", {"case_number": "C-1", "resolution": "fixed"})
        assert do(mentor.approve, SAM, asked.pending.id) == "done"
        with pytest.raises(DefinitionError, match="has no model"):
            do(mentor.chat(SAM).send, "Hello")
        with pytest.raises(DefinitionError, match="has no model"):
            say(mentor.graph, "Hello")
        assert mentor.threads(SAM) == []


def test_a_file_may_name_a_model_and_its_options(tmp_path):
    model = "model: {id: gpt-4.1, options: {temperature: 0}}"
    (tmp_path / "a.yaml").write_text(f"kind: Prompt\nname: Help\ndescription: Helps\ninstructions: Help.\n{model}\n")
    with Mentor(agents=load_agents(tmp_path)) as mentor:
        assert "Help" in repr(mentor)


def reviewed(model):
    @team(description="Judges payments")
    class Risk:
        analyst = Member("Look.", model=model)
        lead = Member("Decide.", model=model)

    @action(reviewed_by="Risk", requires_confirmation=False)
    def pay():
        """Pay."""

    return Mentor(actions=[pay], toolbox=[Risk])


def test_a_review_needs_a_model_which_the_members_may_bring():
    with pytest.raises(DefinitionError, match="Risk reviews pay, so it needs a model"):
        reviewed(None)
    with reviewed(ScriptedModel(["Fine.", call("give_verdict", approved=True, reason="Small.")])) as mentor:
        assert mentor.run(SAM, "pay").status == "done"

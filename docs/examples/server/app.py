"""The demo's Cases app, for a LangGraph server. Set MODEL to a model's name, or it runs on the demo's script."""

import os

from mentorgraph import Mentor
from mentorgraph.demo.cases import CaseSpecialist, CaseStore
from mentorgraph.demo.script import scripted_model

mentor = Mentor(
    os.environ.get("MODEL") or scripted_model(),
    agents=[CaseSpecialist],
    services={CaseStore: CaseStore()},
    database="ledger.db",  # the server keeps the checkpoints, and this keeps decisions and outcomes
)
graph = mentor.compile()

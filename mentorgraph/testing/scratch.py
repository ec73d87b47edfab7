"""A copy of an app that leaves no trace: its database is in memory, it notifies nobody, and it has no budgets."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from mentorgraph.catalog.entries import Action
from mentorgraph.graph.app import App
from mentorgraph.graph.state import MESSAGES
from mentorgraph.limits import Limits
from mentorgraph.storage.checkpoints import Checkpointer
from mentorgraph.storage.ledger import Ledger
from mentorgraph.storage.opening import open_database
from mentorgraph.storage.recent import RecentThreads
from mentorgraph.user import User


def scratch_copy(app: App) -> tuple[App, Checkpointer]:
    """The copy and its checkpointer. Close its `ledger.database` afterwards."""
    database = open_database(None)
    limits = without_budgets(app.limits)
    copy = with_policy(app, ledger=Ledger(database), limits=limits, on_event=None, on_approval_request=None)
    saver = Checkpointer(database.saver, database.in_use, sync_only=True, recent=RecentThreads("messages", MESSAGES))
    return replace(copy, has_hosts_checkpointer=False), saver


def without_budgets(limits: Limits) -> Limits:
    return replace(limits, user_messages_per_minute=None, user_tokens_per_day=None)


def with_policy(app: App, **changes: Any) -> App:
    return replace(app, policy=replace(app.policy, **changes))


def with_actions(app: App, change: Callable[[Action], Action]) -> App:
    """Specialists may share an action and differ in its roles, so each one's own is changed."""
    agents = {
        name: replace(agent, actions={own: change(action) for own, action in agent.actions.items()})
        for name, agent in app.catalog.agents.items()
    }
    return with_policy(app, catalog=replace(app.catalog, agents=agents))


def any_approver(requester: User | None, approver_lists: Sequence[Sequence[str]]) -> User | None:
    """Someone who may decide a call: the requester, or a made-up second person with the roles that it needs."""
    if not (approver_lists and requester):
        return requester
    id = "approver" if requester.id != "approver" else "other approver"
    return User(id, [role for roles in approver_lists for role in roles], tenant=requester.tenant)

"""Assembles an app: its catalog, storage and graph."""

import functools
import inspect
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, Literal, Self, TypedDict, Unpack

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.state import CompiledStateGraph

from mentorgraph.approvals import Approvals
from mentorgraph.catalog.build import build_catalog
from mentorgraph.catalog.entries import Catalog
from mentorgraph.catalog.models import chat_model
from mentorgraph.chat import Chat
from mentorgraph.drivers import ASYNC, SYNC, complete
from mentorgraph.embedding_router import EmbeddingRouter
from mentorgraph.errors import DefinitionError, InvalidInput, suggest
from mentorgraph.gate.decisions import Decision
from mentorgraph.graph.admission import NEEDS_DATABASE
from mentorgraph.graph.build import build_graph
from mentorgraph.graph.offers import Offers
from mentorgraph.graph.routing import ModelRouter
from mentorgraph.graph.run import App
from mentorgraph.graph.state import MESSAGES
from mentorgraph.limits import Limits
from mentorgraph.reply import Confirmation, Status
from mentorgraph.storage.audit import AuditRecord, read_audit
from mentorgraph.storage.checkpoints import Checkpointer
from mentorgraph.storage.housekeeping import Housekeeping, Thread
from mentorgraph.storage.ledger import Ledger
from mentorgraph.storage.opening import open_database
from mentorgraph.storage.recent import RecentThreads
from mentorgraph.text import draw
from mentorgraph.user import User, identifier


class AuditFilters(TypedDict, total=False):
    thread_id: str | None
    user: User | str | None
    tenant: str | None
    action: str | None
    outcome: Status | None
    since: datetime | None
    until: datetime | None
    after: str | None
    limit: int


class Mentor:
    """An app's agents behind one gate. Build it once, and share it between threads and tasks."""

    def __init__(
        self,
        model: BaseChatModel | str,
        *,
        agents: Iterable[Any] = (),
        actions: Iterable[Any] = (),
        toolbox: Iterable[Any] = (),
        instructions: str | None = None,
        prompt_context: Callable[[User | None], str | Awaitable[str | None] | None] | None = None,
        services: Mapping[Any, Any] | None = None,
        database: str | os.PathLike[str] | None = None,
        checkpointer: BaseCheckpointSaver[Any] | None = None,
        find_user: Callable[[str, str | None], User | Awaitable[User | None] | None] | None = None,
        on_approval_request: Callable[[Confirmation], object] | None = None,
        router: ModelRouter | EmbeddingRouter | None = None,
        replies: Literal["specialist", "coordinator"] = "specialist",
        limits: Limits | None = None,
    ) -> None:
        agents, actions, toolbox = _listed(agents, "agents"), _listed(actions, "actions"), _listed(toolbox, "toolbox")
        self._options = {name: value for name, value in locals().items() if name != "self"}
        _check_options(self._options)
        host = chat_model(model, "Mentor")
        catalog = build_catalog(
            host, agents=agents, actions=actions, toolbox=toolbox, instructions=instructions, services=services or {}
        )
        if find_user is None:
            _refuse_approvers(catalog)
        router_model = chat_model(router.model, "ModelRouter", host) if isinstance(router, ModelRouter) else None
        local_router = router.fit(catalog.samples()) if isinstance(router, EmbeddingRouter) else None

        self._database = open_database(database)
        self._app = App(
            catalog=catalog,
            ledger=Ledger(self._database),
            limits=limits or Limits(),
            offers=Offers(catalog, router_model),
            replies=replies,
            has_model_router=router_model is not None,
            local_router=local_router,
            has_named_database=database is not None,
            has_hosts_checkpointer=checkpointer is not None,
            prompt_context=prompt_context,
            find_user=find_user,
            on_approval_request=on_approval_request,
        )
        if checkpointer is None:
            recent = RecentThreads("messages", MESSAGES)
            checkpointer = Checkpointer(self._database.saver, self._database.in_use, sync_only=True, recent=recent)
        self._graph = build_graph(self._app, checkpointer)
        self._approvals = Approvals(self._graph)
        self._housekeeping = Housekeeping(self._app.ledger, checkpointer)

    def __repr__(self) -> str:
        return f"Mentor(agents={list(self._app.catalog.agents)})"

    def _repr_html_(self) -> str:
        return draw("mentor_html", self)

    @property
    def graph(self) -> CompiledStateGraph[Any, Any, Any, Any]:
        """The compiled graph, with its checkpointer. Give the user as `context={"user": user}`."""
        return self._graph

    def compile(self) -> CompiledStateGraph[Any, Any, Any, Any]:
        """The same graph with no checkpointer, for a parent graph or a LangGraph server."""
        if not self._app.has_named_database:
            raise DefinitionError(NEEDS_DATABASE)
        return self._graph.copy({"checkpointer": None})

    def chat(self, user: User | None, thread_id: str | None = None) -> Chat:
        """A conversation of this user's: a new one, or the one on `thread_id`. `None` is an anonymous visitor."""
        return Chat(self._graph, user, thread_id)

    def replace(self, **options: Any) -> "Mentor":
        """A copy with some options changed. It opens its database anew, so one in memory starts empty."""
        for name in options.keys() - self._options.keys():
            raise DefinitionError(f"Mentor has no option {name!r}. {suggest(name, self._options)}")
        return Mentor(**{**self._options, **options})

    def approvals(self, user: User) -> list[Confirmation]:
        """The requests that this person may decide as the second person, oldest first."""
        return self._approvals.inbox(user)

    async def aapprovals(self, user: User) -> list[Confirmation]:
        return await ASYNC.storage(self.approvals, user)

    def approve(self, user: User, id: str) -> Status:
        """Approve as the second person. The conversation carries on in its thread; only the outcome comes back."""
        return complete(self._approvals.decide(SYNC, Decision("approve", user, id)))

    async def aapprove(self, user: User, id: str) -> Status:
        return await self._approvals.decide(ASYNC, Decision("approve", user, id))

    def reject(self, user: User, id: str, reason: str | None = None) -> Status:
        """Decline as the second person."""
        return complete(self._approvals.decide(SYNC, Decision("reject", user, id, reason=reason)))

    async def areject(self, user: User, id: str, reason: str | None = None) -> Status:
        return await self._approvals.decide(ASYNC, Decision("reject", user, id, reason=reason))

    def resolve(self, call_id: str, outcome: Literal["done", "failed"], *, by: User) -> AuditRecord:
        """Record what an operator found out about an unknown call. Nothing runs."""
        return self._approvals.resolve(call_id, outcome, by)

    async def aresolve(self, call_id: str, outcome: Literal["done", "failed"], *, by: User) -> AuditRecord:
        return await ASYNC.storage(self.resolve, call_id, outcome, by=by)

    def audit(self, **filters: Unpack[AuditFilters]) -> list[AuditRecord]:
        """A page of writes and refusals, oldest first. For the next page, pass the last record's id as `after`."""
        return read_audit(self._database, **filters)

    async def aaudit(self, **filters: Unpack[AuditFilters]) -> list[AuditRecord]:
        return await ASYNC.storage(functools.partial(self.audit, **filters))

    def threads(self, user: User | None) -> list[Thread]:
        """The user's threads, the last used first. An anonymous visitor's are never listed."""
        return self._housekeeping.threads(user)

    async def athreads(self, user: User | None) -> list[Thread]:
        return await ASYNC.storage(self.threads, user)

    def delete_thread(self, thread_id: str) -> None:
        """Delete a thread's messages, and end what is pending on it. Its audit records stay."""
        self._housekeeping.delete_thread(identifier(thread_id, "A thread_id"))

    async def adelete_thread(self, thread_id: str) -> None:
        await ASYNC.storage(self.delete_thread, thread_id)

    def erase_user(self, user: User) -> None:
        """Delete the user's threads, and blank their identity and arguments in the audit records."""
        if not isinstance(user, User):
            raise InvalidInput(f"erase_user takes a User, as a person is a tenant and an id, not {user!r:.60}.")
        self._housekeeping.erase_user(user)

    async def aerase_user(self, user: User) -> None:
        await ASYNC.storage(self.erase_user, user)

    def prune(self, older_than: timedelta) -> int:
        """Delete the threads that have been idle for so long and await no decision. Gives their number."""
        if not isinstance(older_than, timedelta) or older_than < timedelta():
            raise InvalidInput(f"older_than must be a timedelta, such as timedelta(days=90), not {older_than!r}.")
        return self._housekeeping.prune(older_than.total_seconds())

    async def aprune(self, older_than: timedelta) -> int:
        return await ASYNC.storage(self.prune, older_than)

    def close(self) -> None:
        """Close the database. A checkpointer of the host's stays open."""
        self._database.close()

    async def aclose(self) -> None:
        await ASYNC.storage(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()


def _listed(items: Any, option: str) -> list[Any]:
    if isinstance(items, str | Mapping | BaseTool) or not isinstance(items, Iterable):
        raise DefinitionError(f"{option} must be a list, as in {option}=[{getattr(items, '__name__', '...')}].")
    return list(items)


def _check_options(options: Mapping[str, Any]) -> None:
    kinds: dict[str, tuple[Any, str]] = {
        "instructions": (str, "text"),
        "prompt_context": (Callable, "a function of the user"),
        "find_user": (Callable, "a function of an id and a tenant"),
        "on_approval_request": (Callable, "a function of a Confirmation"),
        "checkpointer": (BaseCheckpointSaver, "a LangGraph checkpointer"),
        "router": (ModelRouter | EmbeddingRouter, "ModelRouter() or EmbeddingRouter()"),
        "limits": (Limits, "a Limits(...)"),
    }
    for name, (kind, wanted) in kinds.items():
        if options[name] is not None and not isinstance(options[name], kind):
            raise DefinitionError(f"{name} must be {wanted}, not {options[name]!r:.60}.")
    for name, taken in {
        "prompt_context": ["user"],
        "find_user": ["id", "tenant"],
        "on_approval_request": ["request"],
    }.items():
        if options[name] is not None and not _accepts(options[name], taken):
            raise DefinitionError(f"{name} is called as {name}({', '.join(taken)}), and must take just that.")
    modes = ("specialist", "coordinator")
    if options["replies"] not in modes:
        raise DefinitionError(f"replies cannot be {options['replies']!r}. {suggest(str(options['replies']), modes)}")
    if options["replies"] == "coordinator" and isinstance(options["router"], EmbeddingRouter):
        raise DefinitionError('EmbeddingRouter skips the coordinator, so it cannot go with replies="coordinator".')
    if options["checkpointer"] is not None and options["database"] is None:
        raise DefinitionError(NEEDS_DATABASE)


def _accepts(function: Callable[..., Any], arguments: list[str]) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    except ValueError:  # some built-ins have no signature
        pass
    return True


def require_mentor(given: object, taker: str) -> None:
    if not isinstance(given, Mentor):
        hint = " Call it, and pass what it builds." if inspect.isroutine(given) else ""
        raise DefinitionError(f"{taker} takes a Mentor, not a {type(given).__name__}.{hint}")


def _refuse_approvers(catalog: Catalog) -> None:
    if names := [action.name for action in catalog.actions.values() if action.approver_roles]:
        raise DefinitionError(
            f"{', '.join(names)} has approver_roles, so Mentor needs find_user=: a function from an id and a tenant "
            "to the requester's User, which is looked up afresh when the second person decides."
        )

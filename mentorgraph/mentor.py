"""Assembles an app: its catalog, storage and graph."""

import inspect
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Self

from langchain_core.language_models import BaseChatModel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import GraphBubbleUp
from langgraph.graph.state import CompiledStateGraph

from mentorgraph.approvals import Approvals
from mentorgraph.catalog.build import build_catalog
from mentorgraph.catalog.models import NoModel, chat_model, is_script
from mentorgraph.chat import Chat
from mentorgraph.concurrency.drivers import ASYNC
from mentorgraph.concurrency.listeners import Listener
from mentorgraph.embedding_router import EmbeddingRouter
from mentorgraph.errors import NEEDS_DATABASE, DefinitionError, suggest
from mentorgraph.gate.execution import wait_for_late_writes
from mentorgraph.gate.policy import Policy
from mentorgraph.graph.app import App
from mentorgraph.graph.build import build_graph
from mentorgraph.graph.picture import overview_html
from mentorgraph.graph.routing import ModelRouter
from mentorgraph.graph.state import MESSAGES
from mentorgraph.limits import Limits
from mentorgraph.llm.briefings import Briefings
from mentorgraph.operations import Operations
from mentorgraph.options import check_options, listed, refuse_approvers
from mentorgraph.reply import Call, Confirmation, Event
from mentorgraph.storage.checkpoints import Checkpointer
from mentorgraph.storage.ledger import Ledger
from mentorgraph.storage.opening import open_database
from mentorgraph.storage.recent import RecentThreads
from mentorgraph.texts import GivenTexts, chooser
from mentorgraph.user import User


class Mentor(Approvals, Operations):
    """An app's agents behind one gate. Build it once, and share it between threads and tasks.

    Args:
        model: A LangChain chat model, or a model's name. With none it cannot chat, and only serves as a gate.
        agents: Specialists and teams: classes, instances and loaded definitions.
        actions: The coordinator's own: functions, tools, classes and instances.
        toolbox: Actions that only definitions and team members may name, and teams that only review.
        instructions: The coordinator's.
        prompt_context: A function of the user, whose text ends every agent's prompt.
        services: From a type to an object, or to `per_call(factory)`.
        check: One check or a list of them, which apply to every action as well as its own.
        enabled: A function of an action's name and the user. What it turns down is not offered, and is refused.
        reply_check: A function of a sentence and the thread's calls, which gives a reason to withhold it, or None.
        database: A SQLite file's path, or a `postgresql://` URL. Left out, all is in memory.
        checkpointer: A LangGraph checkpointer of your own. `database` must then be named.
        find_user: From an id and a tenant to that `User` as they are now. A second person's approval needs it.
        on_approval_request: Gets a `Confirmation` for each new batch that needs a second person.
        on_event: Gets every event of every run. Like `on_approval_request`, it can neither slow a run nor fail it.
        texts: Replaces sentences of `mentorgraph.texts.Texts` by name. It may be a function of the user.
        router: `ModelRouter()` or `EmbeddingRouter()`. By default the coordinator routes.
        replies: Who writes the reply to a request that a specialist has handled.
        limits: The bounds on a turn, and on each person.

    Raises:
        DefinitionError: The app is put together wrongly. It has a line for each mistake.
        StorageError: The database cannot be opened or upgraded.
    """

    def __init__(
        self,
        model: BaseChatModel | str | None = None,
        *,
        agents: Iterable[Any] = (),
        actions: Iterable[Any] = (),
        toolbox: Iterable[Any] = (),
        instructions: str | None = None,
        prompt_context: Callable[[User | None], str | Awaitable[str | None] | None] | None = None,
        services: Mapping[Any, Any] | None = None,
        check: Callable[..., Any] | Iterable[Callable[..., Any]] | None = None,
        enabled: Callable[[str, User | None], bool | Awaitable[bool]] | None = None,
        reply_check: Callable[[str, Sequence[Call]], str | None] | None = None,
        database: str | os.PathLike[str] | None = None,
        checkpointer: BaseCheckpointSaver[Any] | None = None,
        find_user: Callable[[str, str | None], User | Awaitable[User | None] | None] | None = None,
        on_approval_request: Callable[[Confirmation], object] | None = None,
        on_event: Callable[[Event], object] | None = None,
        texts: GivenTexts = None,
        router: ModelRouter | EmbeddingRouter | None = None,
        replies: Literal["specialist", "coordinator"] = "specialist",
        limits: Limits | None = None,
    ) -> None:
        agents, actions, toolbox = listed(agents, "agents"), listed(actions, "actions"), listed(toolbox, "toolbox")
        self._options = {name: value for name, value in locals().items() if name != "self"}
        check_options(self._options)
        host = NoModel() if model is None else chat_model(model, "Mentor")
        catalog = build_catalog(
            host,
            agents=agents,
            actions=actions,
            toolbox=toolbox,
            instructions=instructions,
            services=services or {},
            check=check,
        )
        if find_user is None:
            refuse_approvers(catalog)
        router_model = chat_model(router.model, "ModelRouter", host) if isinstance(router, ModelRouter) else None
        local_router = router.fit(catalog.samples()) if isinstance(router, EmbeddingRouter) else None

        is_scripted = is_script(host)

        limits, choose_texts = limits or Limits(), chooser(texts)
        seconds = limits.action_timeout.total_seconds()

        self._database = open_database(database)
        policy = Policy(
            catalog=catalog,
            ledger=Ledger(self._database),
            limits=limits,
            texts=choose_texts,
            enabled=enabled,
            find_user=find_user,
            on_event=Listener(on_event, "on_event", seconds) if on_event else None,
            on_approval_request=Listener(on_approval_request, "on_approval_request", seconds)
            if on_approval_request
            else None,
            pauses=(GraphBubbleUp,),
        )
        self._app = App(
            policy=policy,
            briefings=Briefings(catalog, router_model, limits),
            replies=replies,
            has_model_router=router_model is not None,
            local_router=local_router,
            must_ask_coordinator=lambda: is_scripted,
            has_named_database=database is not None,
            has_hosts_checkpointer=checkpointer is not None,
            prompt_context=prompt_context,
            reply_check=reply_check,
        )
        if checkpointer is None:
            recent = RecentThreads("messages", MESSAGES)
            checkpointer = Checkpointer(self._database.saver, self._database.in_use, sync_only=True, recent=recent)
        self._graph = build_graph(self._app, checkpointer)

    def __repr__(self) -> str:
        return f"Mentor(agents={list(self._app.catalog.agents)})"

    def _repr_html_(self) -> str:
        return overview_html(self._graph.builder, self._app.catalog)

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

    def close(self) -> None:
        """Close the database, once running writes and listeners have ended. Your own checkpointer stays open."""
        wait_for_late_writes(self._app.ledger)
        for listener in filter(None, [self._app.policy.on_event, self._app.policy.on_approval_request]):
            listener.drain()
        self._database.close()

    async def aclose(self) -> None:
        """The async twin of `close`."""
        await ASYNC.storage(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()


def require_mentor(given: object, taker: str) -> None:
    if not isinstance(given, Mentor):
        hint = " Call it, and pass what it builds." if inspect.isroutine(given) else ""
        raise DefinitionError(f"{taker} takes a Mentor, not a {type(given).__name__}.{hint}")

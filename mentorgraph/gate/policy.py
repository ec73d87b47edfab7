"""What all of one app's runs through the gate have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mentorgraph.catalog.entries import Catalog
from mentorgraph.concurrency.listeners import Listener
from mentorgraph.limits import Limits
from mentorgraph.storage.ledger import Ledger
from mentorgraph.texts import Texts
from mentorgraph.user import User


@dataclass(frozen=True, kw_only=True)
class Policy:
    catalog: Catalog
    ledger: Ledger
    limits: Limits
    texts: Callable[[User | None], Texts]
    enabled: Callable[[str, User | None], Any] | None = None
    find_user: Callable[[str, str | None], Any] | None = None
    on_event: Listener | None = None
    on_approval_request: Listener | None = None
    pauses: tuple[type[BaseException], ...] = ()
    """The exceptions with which a read may pause its run. They pass through the gate."""

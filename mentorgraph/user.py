"""The person on whose behalf a run acts."""

from collections.abc import Iterable, Mapping
from dataclasses import InitVar, dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any

from mentorgraph.errors import DefinitionError, InvalidInput

MAX_ID_CHARS = 256


@dataclass(frozen=True, init=False)
class User:
    """Someone whom the host has authenticated. A person is `(tenant, id)`.

    Args:
        id: A string of 1 to 256 printable characters.
        roles: What `required_roles` and `approver_roles` are matched against. A lone string is one role.
        name: What other people are shown, as in an approver's inbox.
        tenant: Their organisation, in the same form as `id`. Threads and approvals never cross tenants.
        data: The app's own, such as a token. It reaches actions and checks, and is never stored or shown to a model.

    Raises:
        InvalidInput: The id or the tenant is not such a string.
        DefinitionError: A role is not a non-empty string.
    """

    id: str
    roles: frozenset[str]
    name: str | None
    tenant: str | None
    if TYPE_CHECKING:
        data: Any = None
    else:
        # Not a field, so that no repr or serializer ever sees it.
        data: InitVar[Any] = None

    def __init__(
        self,
        id: str,
        roles: Iterable[str] = (),
        *,
        name: str | None = None,
        tenant: str | None = None,
        data: Any = None,
    ) -> None:
        vars(self).update(
            id=identifier(id, "A user's id"),
            roles=frozenset(names(roles, f"roles of user {id!r}")),
            name=name,
            tenant=None if tenant is None else identifier(tenant, "A tenant"),
            data={} if data is None else data,
        )


def identifier(value: object, what: str) -> str:
    """Accept only text that every database can use as a key."""
    if not (isinstance(value, str) and 0 < len(value) <= MAX_ID_CHARS and value.isprintable()):
        raise InvalidInput(f"{what} must be a string of 1 to {MAX_ID_CHARS} printable characters, not {value!r:.60}.")
    return value


def names(value: Iterable[str], what: str) -> tuple[str, ...]:
    """Read a list of names, where a lone string is one name."""
    given = [value] if isinstance(value, str) or not isinstance(value, Iterable) else value
    listed = [item.value if isinstance(item, Enum) else item for item in given]
    if isinstance(value, Mapping) or not all(isinstance(item, str) and item.strip() for item in listed):
        raise DefinitionError(f"The {what} must be a list of non-empty strings, not {value!r:.80}.")
    return tuple(dict.fromkeys(listed))


def holds(user: User | None, *role_lists: Iterable[str]) -> bool:
    """Whether the user holds a role from each list. An empty list asks for nothing."""
    roles = user.roles if user else frozenset()
    return all(not wanted or not roles.isdisjoint(wanted) for wanted in role_lists)


def person(user: User | None) -> tuple[str, str]:
    """The key under which someone is stored. No user can have the anonymous visitor's."""
    return (user.tenant or "", user.id) if user else ("", "")


def dump_user(user: User | None) -> dict[str, Any] | None:
    if user is None:
        return None
    stored = {"id": user.id, "roles": sorted(user.roles), "name": user.name, "tenant": user.tenant}
    return {key: value for key, value in stored.items() if value}


def load_user(stored: Mapping[str, Any] | None) -> User | None:
    return User(**stored) if stored else None

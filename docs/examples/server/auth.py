"""Who is calling, and what they may touch on the server. Replace `authenticate` with your own sign-in."""

import os
import secrets

from langgraph_sdk import Auth

ACCOUNTS = {
    os.environ["SAM_TOKEN"]: {"identity": "sam", "display_name": "Sam", "roles": ["Supervisors"]},
    os.environ["ALEX_TOKEN"]: {"identity": "alex", "display_name": "Alex", "roles": ["Agents"]},
}

auth = Auth()


@auth.authenticate
async def authenticate(authorization: str | None) -> dict:
    for token, account in ACCOUNTS.items():
        if secrets.compare_digest((authorization or "").encode(), f"Bearer {token}".encode()):
            return account
    raise Auth.exceptions.HTTPException(status_code=401, detail="Send a valid bearer token.")


@auth.on
async def deny_by_default(ctx: Auth.types.AuthContext, value: dict) -> bool:
    return False


@auth.on.threads
async def own_threads_only(ctx: Auth.types.AuthContext, value: dict) -> dict:
    """The server reads and stores a thread before the graph runs, so only the server can keep others out of it."""
    owner = {"owner": ctx.user.identity, "tenant": getattr(ctx.user, "tenant", "")}
    value.setdefault("metadata", {}).update(owner)
    return owner


@auth.on.assistants.read
async def read_assistants(ctx: Auth.types.AuthContext, value: dict) -> bool:
    return True


@auth.on.assistants.search
async def search_assistants(ctx: Auth.types.AuthContext, value: dict) -> bool:
    return True

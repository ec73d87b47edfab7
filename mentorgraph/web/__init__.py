"""A FastAPI router that serves a `Mentor` to AG-UI clients."""

from mentorgraph.errors import missing_extra

try:
    from mentorgraph.web.router import create_router
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}. {missing_extra('web')}", name=error.name) from error

__all__ = ["create_router"]

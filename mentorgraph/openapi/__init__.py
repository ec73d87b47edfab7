"""Turns an app's HTTP endpoints into specialists."""

from mentorgraph.errors import missing_extra

try:
    from mentorgraph.openapi.loading import load_api
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}. {missing_extra('openapi')}", name=error.name) from None

__all__ = ["load_api"]

"""A chat to click through in Jupyter."""

from importlib.util import find_spec

from mentorgraph.errors import missing_extra

if not (find_spec("ipywidgets") and find_spec("markdown_it")):
    raise ImportError(missing_extra("notebook"))

from mentorgraph.notebook.chat_widget import ChatWidget

__all__ = ["ChatWidget"]

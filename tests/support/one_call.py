"""Runs one call of an action through a whole app."""

from mentorgraph import Mentor
from mentorgraph.demo.cases import SAM
from mentorgraph.testing import ScriptedModel, route


def run(do, step, user=SAM, to=None, **options):
    """Make one call, approve it if asked, and give the reply and the model."""
    model = ScriptedModel([*([route(to)] if to else []), step, "That is all."])
    with Mentor(model, **options) as mentor:
        chat = mentor.chat(user)
        reply = do(chat.send, "Go")
        return do(chat.approve, reply.pending.id) if reply.pending else reply, model


def told(model):
    """The last result that the model was given."""
    return model.requests[-1].messages[-1].text


def parameters(model):
    """The schema of the first tool that the model was offered."""
    return model.requests[-1].tools[0]["function"]["parameters"]


def directly(method, *args):
    """A `do` for tests that need only the sync way."""
    return method(*args)

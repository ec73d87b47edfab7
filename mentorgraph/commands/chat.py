"""`mentorgraph chat`"""

import argparse
from typing import TYPE_CHECKING, Any

from mentorgraph.commands import targets
from mentorgraph.commands.demo import DEFAULT_MODEL, add_web_options, web_port
from mentorgraph.commands.record import find
from mentorgraph.errors import InvalidInput
from mentorgraph.text import printable

if TYPE_CHECKING:
    from mentorgraph.user import User


def register(commands: Any) -> None:
    parser = commands.add_parser("chat", help="chat with your own app")
    parser.add_argument("target", help=targets.HELP)
    parser.add_argument("--model", help=f"a model's name (default: the Mentor's own, or {DEFAULT_MODEL})")
    add_web_options(parser)
    add_user_options(parser, default="you")
    targets.add_api_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    port = web_port(arguments)
    mentor = targets.load(arguments, arguments.model or DEFAULT_MODEL, replace_model=bool(arguments.model))
    user, title = read_user(arguments), printable(arguments.target)
    if port is None:
        from mentorgraph.demo.terminal import Terminal

        print(f"You are chatting with {title}. What you approve really runs. Type /new to start afresh, /quit to end.")
        with mentor:
            Terminal(mentor).converse([user])
    else:
        from mentorgraph.demo import web

        web.serve(web.chat_app(mentor, {"you": user}, title=title), port, title)
    return 0


def add_user_options(parser: argparse.ArgumentParser, default: str | None) -> None:
    person = parser.add_argument_group("who you are")
    person.add_argument(
        "--user", default=default, required=default is None, help="an id, or module:attribute for a User"
    )
    person.add_argument("--role", action="append", default=[], help="a role that the user holds")
    person.add_argument(
        "--data", action="append", default=[], type=targets.setting, metavar="NAME=VALUE", help="goes in user.data"
    )


def read_user(arguments: argparse.Namespace) -> "User":
    from mentorgraph.user import User

    if ":" not in arguments.user:
        return User(arguments.user, arguments.role, data=dict(arguments.data))
    user = find(arguments.user)
    if not isinstance(user, User) or arguments.role or arguments.data:
        raise InvalidInput("--user module:attribute must name a User, and goes without --role and --data.")
    return user

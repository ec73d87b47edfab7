"""An app's picture with who can do what, and a replay's report."""

from base64 import b64encode
from typing import TYPE_CHECKING

from mentorgraph.catalog.permissions import Permission, permissions
from mentorgraph.display.markup import AMBER, GREEN, GREY, RED, aside, badge, card, code, page, paragraph, table, tag
from mentorgraph.display.picture import graph_svg, guarded
from mentorgraph.mentor import Mentor

if TYPE_CHECKING:
    from mentorgraph.testing.report import Difference, Report


def mentor_html(mentor: Mentor) -> str:
    # As an image, because notebooks and code hosts strip inline SVG from saved outputs.
    source = f"data:image/svg+xml;base64,{b64encode(graph_svg(mentor.graph).encode()).decode()}"
    picture = tag("img", src=source, alt="The graph of the app's agents", style="max-width:100%")
    rows = list(map(_row, permissions(guarded(mentor.graph).app.catalog)))
    headings = ["Agent", "Action", "Who may ask", "Who confirms"]
    return str(page(picture, table(rows, headings) if rows else aside("The app has no actions.")))


def _row(row: Permission) -> list[str]:
    confirms = badge(AMBER, f"{row.confirmation}, though it writes") if row.unconfirmed_write else row.confirmation
    return [row.agent, code(row.action), row.roles, confirms]


def report_html(report: "Report") -> str:
    headline = paragraph(badge(GREEN, "ok") if report.ok else badge(RED, "failed"), f" {report.headline}")
    failures = (_difference(RED, "", difference) for difference in report.differences)
    return str(page(headline, *failures, *(_difference(GREY, "Allowed: ", note) for note in report.notes)))


def _difference(colour: str, prefix: str, difference: "Difference") -> str:
    values = table([("expected", code(difference.expected)), ("actual", code(difference.actual))])
    return card(colour, tag("b", prefix + difference.summary), aside(difference.place), values)

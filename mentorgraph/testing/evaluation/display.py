"""An evaluation for a terminal, and for a notebook."""

from base64 import b64encode
from collections import Counter
from collections.abc import Sequence
from typing import Any

from mentorgraph.markup.tags import (
    AMBER,
    BLUE,
    GREEN,
    GREY,
    RED,
    Markup,
    aside,
    badge,
    card,
    page,
    paragraph,
    table,
    tag,
)
from mentorgraph.testing.evaluation.trials import Trial
from mentorgraph.text import printable

Summary = Sequence[dict[str, Any]]

_MAX_FAILURES = 30
_LABEL_WIDTH, _BAR_WIDTH, _ROW_HEIGHT, _LABEL_CHARS = 150, 400, 28, 20


def as_text(summary: Summary, failures: Sequence[Trial]) -> str:
    rows = _side_by_side(summary)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    distinct = _distinct(failures)
    for trial, count in distinct[:_MAX_FAILURES]:
        lines += ["", f"FAILED {_heading(trial, count, summary)}", *(f"  {problem}" for problem in trial.problems)]
    lines += ["", _more(distinct)] if distinct[_MAX_FAILURES:] else []
    return "\n".join(printable(line).replace("\n", "\\n") for line in lines)


def as_html(summary: Summary, trials: Sequence[Trial]) -> str:
    headings, *rows = _side_by_side(summary)
    distinct = _distinct([trial for trial in trials if not trial.passed])
    failures = (_failure(trial, _heading(trial, count, summary)) for trial, count in distinct[:_MAX_FAILURES])
    more = aside(_more(distinct)) if distinct[_MAX_FAILURES:] else ""
    return str(page(_plot(summary), table(rows, headings), _by_scenario(summary, trials), *failures, more))


def _side_by_side(summary: Summary) -> list[list[str]]:
    """The figures, with a column for each mentor."""
    formats = {
        "": "{mentor}",
        "Pass rate": "{pass_rate:.0%} of {runs}",
        "95% interval": "{low:.0%} to {high:.0%}",
        f"pass^{summary[0]['k']}": "{pass_k:.0%}",
        "False claims": "{false_claims}",
        "Errors": "{errors}",
        "Model calls a run": "{model_calls:.1f}",
        "Action calls a run": "{calls:.1f}",
        "Tokens a run": "{input_tokens:,.0f} in, {output_tokens:,.0f} out",
        "Seconds a run": "{seconds:.2f}",
    }
    return [[label, *(text.format(**row) for row in summary)] for label, text in formats.items()]


def _distinct(failures: Sequence[Trial]) -> list[tuple[Trial, int]]:
    """One run for each way in which a scenario failed, with how often it did."""
    alike: dict[tuple[str, ...], list[Trial]] = {}
    for trial in failures:
        alike.setdefault((trial.mentor, trial.scenario, *trial.problems), []).append(trial)
    return [(trials[0], len(trials)) for trials in alike.values()]


def _heading(trial: Trial, count: int, summary: Summary) -> str:
    return f"{f'{trial.mentor}: ' if summary[1:] else ''}{trial.scenario}, in {count} of {summary[0]['k']}"


def _more(distinct: Sequence[object]) -> str:
    return f"{len(distinct) - _MAX_FAILURES} more are in .failures."


def _by_scenario(summary: Summary, trials: Sequence[Trial]) -> Markup:
    passes = Counter((trial.scenario, trial.mentor) for trial in trials if trial.passed)
    mentors, repeats = [row["mentor"] for row in summary], summary[0]["k"]

    def cell(count: int) -> Markup:
        return badge(GREEN if count == repeats else AMBER if count else RED, f"{count} of {repeats}")

    scenarios = dict.fromkeys(trial.scenario for trial in trials)
    return table(([name, *(cell(passes[name, one]) for one in mentors)] for name in scenarios), ["Scenario", *mentors])


def _failure(trial: Trial, heading: str) -> Markup:
    inside = tag("details", tag("summary", "Inside the turns"), trial.trace.card())
    opened = tag("details", tag("summary", "The conversation"), trial.transcript.card(trial.user), inside)
    return card(RED, tag("b", heading), *map(paragraph, trial.problems), opened)


def _plot(summary: Summary) -> Markup:
    """Each mentor's pass rate as a bar, with its interval as a line. It is an image, as code hosts strip inline SVG."""
    ink, bottom = f"rgb({GREY})", _ROW_HEIGHT * len(summary)

    def x(rate: float) -> int:
        return round(_LABEL_WIDTH + rate * _BAR_WIDTH)

    shapes = []
    for rate in (0, 0.25, 0.5, 0.75, 1):
        shapes.append(tag("line", x1=x(rate), x2=x(rate), y1=0, y2=bottom, stroke=ink, stroke_opacity=0.3))
        shapes.append(tag("text", f"{rate:.0%}", x=x(rate), y=bottom + 15, text_anchor="middle", fill=ink))
    for number, row in enumerate(summary):
        y, width = _ROW_HEIGHT * number + _ROW_HEIGHT // 2, x(row["pass_rate"]) - x(0)
        shapes.append(tag("text", row["mentor"][:_LABEL_CHARS], x=x(0) - 8, y=y + 4, text_anchor="end", fill=ink))
        shapes.append(tag("rect", x=x(0), y=y - 9, width=width, height=18, fill=f"rgb({BLUE})", fill_opacity=0.55))
        whisker = f"M{x(row['low'])} {y - 5}v10m0 -5H{x(row['high'])}m0 -5v10"
        shapes.append(tag("path", d=whisker, stroke=ink, stroke_width=2, fill="none"))
    size = {"width": x(1) + 24, "height": bottom + 22, "font_family": "sans-serif", "font_size": 13}
    svg = tag("svg", *shapes, xmlns="http://www.w3.org/2000/svg", **size)
    source = f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
    return tag("img", src=source, alt="Each mentor's pass rate, with its 95% interval", style="max-width:100%")

"""The report on `hotloop accelerate`, as a page of its own and as a part of the workflow's."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from hotloop.pages.plotting import BLUE, GREY, ORANGE, svg
from hotloop.pages.templating import template

_MAX_BARS = 12


def render(result: Mapping[str, Any]) -> str:
    return template("hotloop.experiment.report", "accelerated.html.j2").render(
        accelerated=[(result, savings(result))]
    )


@svg
def savings(result: Mapping[str, Any]) -> Figure:
    spots = result["spots"][:_MAX_BARS]
    steps = {"in the trace": (result["traced_ms"], GREY), "projected": (result["projected_ms"], ORANGE)}
    for row in (row for row in result["measured"] if row["status"] == "ok"):
        steps[f"{row['backend']}, measured"] = (
            row["step_ms"],
            {"eager": GREY, "hotloop": ORANGE}.get(row["backend"], BLUE),
        )
    figure = Figure(figsize=(9.6, 1.1 + 0.3 * max(len(spots), len(steps))))
    left, right = figure.subplots(1, 2)
    labels = [
        f"{n}. {each['operators'][:28]}{'…' * (len(each['operators']) > 28)}"
        for n, each in enumerate(spots, 1)
    ]
    left.barh(labels, [each["recorded_ms"] for each in spots], 0.6, color=GREY, label="recorded")
    left.barh(
        labels,
        [each["recorded_ms"] - each["saving_ms"] for each in spots],
        0.3,
        color=ORANGE,
        label="with its kernel",
    )
    left.legend(loc="lower right")
    right.barh(
        list(steps), [ms for ms, _ in steps.values()], 0.6, color=[colour for _, colour in steps.values()]
    )
    for axes, title in ((left, "Hot spots, ms a step"), (right, "The whole step, ms")):
        axes.set(title=title)
        axes.invert_yaxis()
        axes.grid(axis="y", visible=False)
    return figure

"""What a matplotlib figure shows, as the data that the SDKs' chart types hold."""

import functools
import re
from typing import Any

import numpy
import pandas
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PathCollection
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.patches import Wedge

from kiln_interpreter.python.values import Converter

Chart = dict[str, Any]

UNIT = re.compile(r"(?<=\s)\(([^()]+)\)|\[([^][]+)\]")
# matplotlib's label for an artist that was given none.
UNNAMED = re.compile(r"_|$")


def remember_boxes() -> None:
    """Once drawn, a box plot is only so many lines. pandas and seaborn draw by this method too."""
    draw = Axes.bxp

    @functools.wraps(draw)
    def bxp(axes: Axes, bxpstats: Any, positions: Any = None, *more: Any, **options: Any) -> Any:
        drawn = draw(axes, bxpstats, positions, *more, **options)
        lying = options.get("vert") is False or options.get("orientation") == "horizontal"
        places = range(1, len(bxpstats) + 1) if positions is None else positions
        boxes = [(box, place, lying) for box, place in zip(bxpstats, places, strict=True)]
        vars(axes).setdefault("kiln_boxes", []).extend(boxes)
        return drawn

    Axes.bxp = bxp  # type: ignore[method-assign,assignment]


remember_boxes()


class Scale:
    """Turns an axis' coordinates back into what was plotted."""

    def __init__(self, axis: Axis):
        self.ticks = [float(tick) for tick in axis.get_majorticklocs()]
        self.labels = axis.get_major_formatter().format_ticks(self.ticks)
        self.name = axis.get_scale()
        converter = type(axis.get_converter()).__name__
        # pandas counts periods where it can, and otherwise days, as matplotlib does.
        self.period = getattr(axis.axes, "freq", None) if converter == "PeriodConverter" else None
        if self.period or "Date" in converter:
            self.name = "datetime"
        elif converter == "StrCategoryConverter" or self.has_words():
            self.name = "categorical"
        self.names = dict(zip(self.ticks, self.labels, strict=True))

    def has_words(self) -> bool:
        """pandas plots an index of strings at 0, 1, 2..., and names the ticks."""
        named = [tick for tick, label in zip(self.ticks, self.labels, strict=True) if label]
        return (
            self.name == "linear"
            and all(tick.is_integer() for tick in named)
            and any(label[:1].isalpha() for label in self.labels)
        )

    def date(self, at: float) -> object:
        if not numpy.isfinite(at):
            return None
        if self.period:
            return (
                pandas.Period(ordinal=int(at), freq=self.period).to_timestamp().tz_localize("UTC")
            )
        return dates.num2date(at)

    def value(self, at: float) -> object:
        if self.name == "datetime":
            return self.date(at)
        return (self.names.get(at) or at) if self.name == "categorical" else at

    def label(self, at: float, named: bool) -> str:
        """Of a bar or a box. Those of one group stand beside their tick."""
        if named and self.ticks:
            return self.labels[int(numpy.abs(numpy.subtract(self.ticks, at)).argmin())]
        return Converter.key(self.date(at)) if self.name == "datetime" else f"{at:.12g}"


def has_named_places(axis: Axis) -> bool:
    """Whether its ticks mark the things drawn, or only measure, as a histogram's do."""
    return type(axis.get_major_locator()).__name__ in ("FixedLocator", "StrCategoryLocator")


def names(axes: Axes, labels: list[object], kind: str) -> list[str]:
    """Of the series. seaborn names them only in the legend."""
    legend = [text.get_text() for text in box.get_texts()] if (box := axes.get_legend()) else []
    if len(legend) != len(labels):
        legend = [f"{kind} {number}" for number in range(len(labels))]
    return [
        otherwise if UNNAMED.match(str(label or "")) else str(label)
        for label, otherwise in zip(labels, legend, strict=True)
    ]


def captions(x: Axis, y: Axis) -> Chart:
    chart: Chart = {}
    for name, axis in (("x", x), ("y", y)):
        label = axis.get_label_text()
        unit = UNIT.search(label)
        chart[f"{name}_label"] = label or None
        chart[f"{name}_unit"] = unit and (unit[1] or unit[2])
    return chart


def of_points(axes: Axes, kind: str, series: list[tuple[object, Any]]) -> Chart:
    Converter().expect(3 * sum(len(points) for _, points in series))
    chart = {"type": kind} | captions(axes.xaxis, axes.yaxis)
    x, y = Scale(axes.xaxis), Scale(axes.yaxis)
    for name, scale in (("x", x), ("y", y)):
        dated = scale.name == "datetime"
        chart[f"{name}_scale"] = scale.name
        chart[f"{name}_ticks"] = [scale.date(at) if dated else at for at in scale.ticks]
        chart[f"{name}_tick_labels"] = scale.labels
    labels = names(axes, [label for label, _ in series], "Line" if kind == "line" else "Series")
    chart["elements"] = [
        {
            "label": label,
            "points": [
                (x.value(a), y.value(b)) for a, b in numpy.ma.filled(points, numpy.nan).tolist()
            ],
        }
        for label, (_, points) in zip(labels, series, strict=True)
    ]
    return chart


def of_bars(axes: Axes, groups: list[BarContainer]) -> Chart:
    """x is always the axis of the bars' labels."""
    lying = groups[0].orientation == "horizontal"
    along, across = (axes.yaxis, axes.xaxis) if lying else (axes.xaxis, axes.yaxis)
    scale, named = Scale(along), has_named_places(along)
    labels = names(axes, [group.get_label() for group in groups], "Group")
    bars = [
        {
            "label": scale.label(float(bar.get_center()[int(lying)]), named),
            "group": label,
            "value": bar.get_width() if lying else bar.get_height(),
        }
        for group, label in zip(groups, labels, strict=True)
        for bar in group
    ]
    return {"type": "bar", "elements": bars} | captions(along, across)


def of_boxes(axes: Axes, boxes: list[tuple[dict[str, Any], float, bool]]) -> Chart:
    along, across = (axes.yaxis, axes.xaxis) if boxes[0][2] else (axes.xaxis, axes.yaxis)
    scale = Scale(along)
    elements = [
        {
            "label": scale.label(place, has_named_places(along)),
            "min": box["whislo"],
            "first_quartile": box["q1"],
            "median": box["med"],
            "third_quartile": box["q3"],
            "max": box["whishi"],
            "outliers": box.get("fliers", []),
        }
        for box, place, _ in boxes
    ]
    return {"type": "box_and_whisker", "elements": elements} | captions(along, across)


def of_wedges(wedges: list[Wedge]) -> Chart:
    # The angles were worked out in single precision.
    elements = [
        {"label": w.get_label(), "angle": round(abs(float(w.theta2 - w.theta1)), 4), "radius": w.r}
        for w in wedges
    ]
    return {"type": "pie", "elements": elements}


def contents(axes: Axes) -> Chart | None:
    """Where kinds are mixed, the first of these wins: a line is often only a trend or a mark."""
    if axes.name != "rectilinear":
        return None
    if boxes := vars(axes).get("kiln_boxes"):
        return of_boxes(axes, boxes) if axes.lines else None
    if wedges := [patch for patch in axes.patches if isinstance(patch, Wedge)]:
        return of_wedges(wedges)
    if groups := [group for group in axes.containers if isinstance(group, BarContainer) and group]:
        return of_bars(axes, groups)
    dots = [(c.get_label(), c.get_offsets()) for c in axes.collections if type(c) is PathCollection]
    if dots := [(label, points) for label, points in dots if numpy.size(points)]:
        return of_points(axes, "scatter", list(dots))
    lines = [
        (line.get_label(), line.get_xydata())
        for line in axes.get_lines()
        if line.get_transform() == axes.transData and numpy.size(line.get_xydata())
    ]
    return of_points(axes, "line", list(lines)) if lines else None


def of_axes(axes: Axes) -> Chart:
    title = axes.get_title() or axes.get_title("left") or axes.get_title("right")
    return {"title": title or None} | (contents(axes) or {"type": "unknown", "elements": []})


def of_figure(figure: Figure) -> Chart | None:
    """None if nothing is drawn in it."""
    used = [axes for axes in figure.axes if axes.has_data() and axes.get_label() != "<colorbar>"]
    charts = [of_axes(axes) for axes in used]
    title = figure.get_suptitle() or None
    if len(charts) > 1:
        return {"type": "superchart", "title": title, "elements": charts}
    return charts[0] | {"title": charts[0]["title"] or title} if charts else None

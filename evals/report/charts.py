"""Lays out line charts with bands. The page's template draws them as SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from grpo_env.evals.statistics.estimates import Estimate

WIDTH, HEIGHT = 360, 180
LEFT, RIGHT, TOP, BOTTOM = 44, 12, 8, 22
BAR = 12  # half of its width


class Point(NamedTuple):
    step: int
    estimate: Estimate
    steps: str  # which it stands for, in words


@dataclass(frozen=True)
class Series:
    label: str
    colour: int
    curve: Sequence[Point]
    marked_step: int | None = None  # where the reward changed


@dataclass(frozen=True)
class Drawn:
    label: str
    colour: int
    line: str
    band: str
    dots: list[tuple[float, float]]
    readings: list[tuple[float, str]]  # what to say when the pointer is nearest to each x


@dataclass(frozen=True)
class Chart:
    title: str
    series: list[Drawn]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    marks: list[float]


def lay_out(title: str, series: Sequence[Series], is_share: bool = False) -> Chart | None:
    if not (points := [point for each in series for point in each.curve]):
        return None
    last = max(1, *(step for step, _, _ in points))
    ys = _ticks(min(0, *(e.low for _, e, _ in points)), max(0.1 if is_share else 0, *(e.high for _, e, _ in points)))

    def x(step: float) -> float:
        return round(LEFT + step / last * (WIDTH - LEFT - RIGHT), 1)

    def y(value: float) -> float:
        return round(HEIGHT - BOTTOM - (value - ys[0]) / (ys[-1] - ys[0]) * (HEIGHT - TOP - BOTTOM), 1)

    def shown(value: float) -> str:
        return f"{100 * value:.3g}%" if is_share else f"{value:.4g}"

    if len({step for step, _, _ in points}) == 1:
        shown_series = [each for each in series if each.curve]
        bars = [
            _bar(each, x(last * (at + 1) / (len(shown_series) + 1)), y, shown) for at, each in enumerate(shown_series)
        ]
        return Chart(title, bars, [], [(y(value), shown(value)) for value in ys], [])
    drawn = [
        Drawn(
            each.label,
            each.colour,
            " ".join(f"{x(step)},{y(e.value)}" for step, e, _ in each.curve),
            " ".join(
                [
                    *(f"{x(s)},{y(e.high)}" for s, e, _ in each.curve),
                    *(f"{x(s)},{y(e.low)}" for s, e, _ in reversed(each.curve)),
                ]
            ),
            [(x(step), y(e.value)) for step, e, _ in each.curve if len(each.curve) <= 12],
            [(x(step), f"{shown(e.value)} ({steps})") for step, e, steps in each.curve],
        )
        for each in series
        if each.curve
    ]
    x_ticks = [(x(step), f"{step:,.0f}") for step in _ticks(0, last) if step <= last and step == int(step)]
    marks = [x(each.marked_step) for each in series if each.marked_step is not None]
    return Chart(title, drawn, x_ticks, [(y(value), shown(value)) for value in ys], marks)


def _bar(series: Series, x: float, y: Callable[[float], float], shown: Callable[[float], str]) -> Drawn:
    """With one step there is no curve, so the series stand side by side, each with its interval."""
    _, estimate, steps = series.curve[0]
    left, right, middle, low, high = x - BAR, x + BAR, y(estimate.value), y(estimate.low), y(estimate.high)
    line, band = f"{left},{middle} {right},{middle}", f"{left},{low} {left},{high} {right},{high} {right},{low}"
    return Drawn(series.label, series.colour, line, band, [(x, middle)], [(x, f"{shown(estimate.value)} ({steps})")])


def _ticks(low: float, high: float) -> list[float]:
    """Round values that cover the range, in five steps or fewer."""
    high = high if high > low else low + 1
    magnitude = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor * 5 >= high - low - 1e-12)
    return [round(count * step, 12) for count in range(math.floor(low / step), math.ceil(high / step - 1e-9) + 1)]

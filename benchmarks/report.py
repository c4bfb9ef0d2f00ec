"""Measures as Markdown tables and a chart."""

import platform
import re
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.measures import Measure
from veilml_common.concurrency import CORES

_MARKED = re.compile(r"(<!-- results -->\n).*(<!-- end of results -->)", re.DOTALL)
_CHARTED = "A row in bulk", "A k-means job"


def _amount(value: float | None, units: dict[str, float]) -> str:
    if value is None:
        return ""
    unit, size = next((pair for pair in units.items() if value >= 0.9995 * pair[1]), [*units.items()][-1])
    return f"{value / size:.3g} {unit}"


def _time(seconds: float | None) -> str:
    return _amount(seconds, {"s": 1, "ms": 1e-3, "µs": 1e-6})


def _size(count: float | None) -> str:
    return _amount(count, {"GB": 1e9, "MB": 1e6, "KB": 1e3, "B": 1})


def line(measure: Measure) -> str:
    cells = [measure.work, measure.shape, _time(measure.seconds), _size(measure.bytes)]
    if measure.speedup:
        cells += [_time(measure.peer_seconds), _size(measure.peer_bytes), f"**{measure.speedup:,.1f}**"]
    return f"| {' | '.join([*cells, measure.note])} |"


def tables(measures: Sequence[Measure]) -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    parts = [f"Hardware: {CORES} cores of {processor[0]}, Python {platform.python_version()}."]
    works = list(dict.fromkeys(measure.work for measure in measures))
    for with_peer in (True, False):
        names = [
            "Work",
            "Shape",
            "Time",
            "Bytes",
            *["Peer's time", "Peer's bytes", "Times faster"] * with_peer,
            "Note",
        ]
        chosen = sorted(
            (m for m in measures if bool(m.speedup) == with_peer), key=lambda m: works.index(m.work)
        )
        parts.append("\n".join([f"| {' | '.join(names)} |", "|---" * len(names) + "|", *map(line, chosen)]))
    return "\n\n".join(parts) + "\n"


def write_docs(measures: Sequence[Measure], docs: Path) -> None:
    page = docs / "benchmarks.md"
    page.write_text(_MARKED.sub(lambda found: found[1] + tables(measures) + found[2], page.read_text()))
    beside_spu = [m for m in measures if m.peer_bytes and m.work in _CHARTED]
    figure = Figure(figsize=(8, 0.32 * len(beside_spu) + 1), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        [f"{m.work}: {m.shape}" for m in beside_spu], [m.speedup or 0 for m in beside_spu], color="#4f5bd5"
    )
    axes.bar_label(bars, fmt="%.1f", padding=3, backgroundcolor="white")
    axes.axvline(1, color="#444", linewidth=1)
    axes.set_xlabel("Times faster than SecretFlow SPU")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(x=0.08, y=0.02)
    axes.invert_yaxis()
    figure.savefig(docs / "images" / "benchmarks.png", dpi=110)

"""One's own rows, coloured by cluster, under the centroids."""

import os
import warnings
from typing import IO

from matplotlib import colormaps
from matplotlib.figure import Figure

from veilml.clustering.projection import project
from veilml.clustering.result import ClusterResult
from veilml.clustering.rows import Floats
from veilml_core.errors import InputError

MAX_POINTS = 50_000


def draw(result: ClusterResult, rows: Floats) -> Figure:
    view = project(result, rows, MAX_POINTS)
    rows, labels, centres, names = view.rows, view.labels, view.centres, view.axes
    figure = Figure(figsize=(8, 6), dpi=120, layout="constrained")
    axes = figure.subplots()
    palette = colormaps["tab10" if len(result.blank_) <= 10 else "tab20"]
    size = 16 if len(rows) < 2000 else 4
    axes.scatter(rows[:, 0], rows[:, 1], c=palette(labels % palette.N), s=size, linewidths=0, rasterized=True)
    axes.scatter(
        centres[:, 0],
        centres[:, 1],
        c="black",
        marker="X",
        s=110,
        edgecolors="white",
        label="centroids of all rows",
    )
    for cluster, centre in zip(view.clusters, centres, strict=True):
        axes.annotate(str(cluster), centre, xytext=(7, 7), textcoords="offset points", fontweight="bold")
    axes.set_xlabel(names[0], parse_math=False)
    axes.set_ylabel(names[1], parse_math=False)
    sample = f" ({len(rows):,} shown)" if len(rows) < len(result.labels_) else ""
    axes.set_title(f"{len(result.labels_):,} rows of {result.owner}{sample}", parse_math=False)
    figure.legend(loc="outside lower right", frameon=False)
    return figure


def save(figure: Figure, file: str | os.PathLike[str] | IO[bytes]) -> None:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.savefig(file)
    except ValueError:
        raise InputError(f"Cannot tell what kind of picture {file} is.", "Use .png, .svg or .pdf.") from None
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}.", "Choose another file.") from None

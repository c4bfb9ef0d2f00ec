"""Pictures of a result: one's own rows under the centroids, and a hierarchy's tree."""

import os
import warnings
from typing import IO

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from veilml.clustering.projection import Projection
from veilml.clustering.rows import Floats
from veilml.clustering.ward import cut_linkage
from veilml_core.errors import InputError

_MOST_CLUSTERS_ON_CURVE = 30


def _colours(labels: NDArray[np.intp], clusters: int) -> Floats:
    palette = colormaps["tab10" if clusters <= 10 else "tab20"]
    return palette(labels % palette.N)


def draw_rows(view: Projection, title: str) -> Figure:
    rows, labels, centres, names = view.rows, view.labels, view.centres, view.axes
    figure = Figure(figsize=(8, 6), dpi=120, layout="constrained")
    axes = figure.subplots()
    colours = _colours(labels.astype(np.intp), 1 + int(view.clusters.max(initial=labels.max())))
    size = 16 if len(rows) < 2000 else 4
    axes.scatter(rows[:, 0], rows[:, 1], c=colours, s=size, linewidths=0, rasterized=True)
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
    axes.set_title(title, parse_math=False)
    figure.legend(loc="outside lower right", frameon=False)
    return figure


def draw_tree(linkage: Floats, sizes: NDArray[np.int64], curve: dict[int, float], cut: int | None) -> Figure:
    figure = Figure(figsize=(11, 5), dpi=120, layout="constrained")
    tree, elbow = figure.subplots(1, 2, width_ratios=[2, 1])
    _draw_dendrogram(tree, linkage, sizes, cut or 1)
    counts = list(curve)[: max(_MOST_CLUSTERS_ON_CURVE, cut or 0)]
    elbow.plot(counts, [curve[count] for count in counts], marker="o", markersize=4, color="dimgray")
    if cut:
        elbow.plot(cut, curve[cut], "o", markersize=10, color="crimson", label=f"cut at K = {cut}")
        elbow.legend(frameon=False)
    elbow.set(title="Inertia at each cut", xlabel="clusters, K", ylim=(0, None))
    elbow.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _draw_dendrogram(axes: Axes, linkage: Floats, sizes: NDArray[np.int64], cut: int) -> None:
    leaves_under = [[leaf] for leaf in range(len(sizes))]
    for left, right in linkage[:, :2].astype(int):
        leaves_under.append(leaves_under[left] + leaves_under[right])
    order, colours = leaves_under[-1], _colours(cut_linkage(linkage, cut), cut)
    across, heights = np.argsort(order).astype(float).tolist(), [0.0] * len(sizes) + linkage[:, 2].tolist()
    for step, (left, right) in enumerate(linkage[:, :2].astype(int)):
        height, below_cut = linkage[step, 2], step < len(sizes) - cut
        axes.plot(
            [across[left], across[left], across[right], across[right]],
            [heights[left], height, height, heights[right]],
            color=colours[leaves_under[left][0]] if below_cut else "dimgray",
        )
        across.append((across[left] + across[right]) / 2)
    axes.scatter(range(len(order)), np.zeros(len(order)), c=colours[order], s=16, zorder=3)
    axes.set_xticks(range(len(order)), [str(size) for size in sizes[order]], rotation=90, fontsize=7)
    axes.set(title="Ward's tree", xlabel="rows in each leaf", ylabel="height of the merge")


def save(figure: Figure, file: str | os.PathLike[str] | IO[bytes] | None) -> Figure:
    if file is None:
        return figure
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.savefig(file)
    except ValueError:
        raise InputError(f"Cannot tell what kind of picture {file} is.", "Use .png, .svg or .pdf.") from None
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}.", "Choose another file.") from None
    return figure

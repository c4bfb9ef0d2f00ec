"""A job's terms in plain words, for an owner to approve. They hold the proposer's text."""

import math

import numpy as np

from veilml.tables.cells import shown
from veilml_common.jobs import Column, Terms
from veilml_common.jobs.parameters import (
    DescribeParameters,
    HierarchyParameters,
    KMeansParameters,
    LloydParameters,
)

DOMINANT_RATIO = 20  # a column whose range is so many times another's all but decides the distances

_RISKS_OF_TOTALS = (
    "exact totals, so an owner can subtract its own and learn those of all the others. Beside the "
    "centroids of a job on the same rows, they can show the clusters' sizes, and a blank cluster unless "
    "that job takes its z-scores from this one"
)

Line = tuple[str, str]


def describe_terms(terms: Terms) -> list[Line]:
    """A label and a text for each term."""
    columns = list(map(_column, terms.columns))
    return [
        ("Proposed by", terms.proposer),
        ("Servers", " and ".join(terms.servers)),
        ("Owners", f"{', '.join(terms.owners)}, with different {'columns' if terms.by_columns else 'rows'}"),
        *(("" if place else "Columns", text) for place, text in enumerate(columns)),
        *_method(terms),
        ("Expires", f"{terms.expires:%Y-%m-%d %H:%M} UTC"),
    ]


def summary(terms: Terms) -> str:
    """What a job makes, in a few words."""
    match terms.parameters:
        case KMeansParameters(n_clusters=count):
            return f"{count} cluster{'s' * (count != 1)}"
        case HierarchyParameters(leaves=count):
            return f"a hierarchy of {count} leaves" if count else "a hierarchy"
    return "a description"


def unlike_ranges(terms: Terms) -> list[str]:
    """A note if one column's range dwarfs another's. With z-scores, ranges say nothing of the kind."""
    if terms.z_scores or not terms.clusters_rows or terms.grid.range_ratio < DOMINANT_RATIO:
        return []
    lengths, sources = terms.grid.lengths, terms.column_of_each_coordinate
    widest, narrowest = sources[lengths.argmax()], sources[np.where(lengths > 0, lengths, np.inf).argmin()]
    return [
        f"The range of {shown(widest.name)} is {terms.grid.range_ratio:,.0f} times that of "
        f"{shown(narrowest.name)}, so {shown(widest.name)} will decide the clusters. "
        "To count columns alike, use standardize, z-scores or weights."
    ]


def risk_of_sizes(terms: Terms) -> list[str]:
    method = terms.parameters
    shows = isinstance(method, HierarchyParameters) or (
        isinstance(method, KMeansParameters) and method.show_sizes
    )
    if not (shows or terms.z_scores) or terms.epsilon is not None or len(terms.owners) == 1:
        return []
    how = (
        "The result shows each cluster's size"
        if shows
        else "The describe job's means can show each cluster's size"
    )
    return [
        f"{how}, so an owner who holds all but one of a cluster's rows can work out that row. "
        "A higher minimum cluster size makes that rarer."
    ]


def guarantee(epsilon: float, delta: float) -> str:
    return (
        f"differentially private, with epsilon {epsilon:g} and delta {delta:g}. Whatever one row holds, no "
        f"result becomes more than {math.exp(epsilon):.3g} times as likely for it, but for a chance "
        f"of {delta:g}. That holds against the other owners even if one server helps them."
    )


def _column(column: Column) -> str:
    span = f"from {column.low:.15g} to {column.high:.15g}"
    parts = [
        f"{column.name}, one of {' | '.join(column.categories)}"
        if column.categories
        else f"{column.name} {span}"
    ]
    if column.fill is not None:
        fill = column.fill if isinstance(column.fill, str) else f"{column.fill:.15g}"
        parts.append(f"{fill} if missing")
    if column.weight != 1:
        parts.append(f"with weight {column.weight:g}")
    if column.owner:
        parts.append(f"held by {column.owner}")
    return ", ".join(parts)


def _method(terms: Terms) -> list[Line]:
    method = terms.parameters
    if isinstance(method, DescribeParameters):
        blank = f"a column of under {method.min_count} values is left blank"
        return [
            ("Owners get", f"each column's pooled count, mean and deviation; {blank}"),
            ("Privacy", _RISKS_OF_TOTALS),
        ]
    assert isinstance(method, LloydParameters)
    if method.epsilon is None or method.delta is None:
        privacy = "exact means of real rows, which are not differentially private"
    else:
        privacy = guarantee(method.epsilon, method.delta)
    return [
        ("Scale", f"{_scale(terms)}, on a grid of {terms.bits} bits"),
        _clusters(terms, method),
        ("Start", _start(terms, method)),
        ("Stop", _stop(method)),
        ("Owners get", _outputs(terms, method)),
        ("Privacy", privacy),
        ("Method", f"base {method.base}, route {method.route or 'chosen from the sizes'}"),
    ]


def _scale(terms: Terms) -> str:
    if terms.z_scores:
        return f"z-scores, with the deviations and any unstated fills of job {terms.z_scores}"
    if terms.standardize:
        return "each column's range, from its bounds and not from the data, counts as 1"
    return "the columns' own units"


def _clusters(terms: Terms, method: LloydParameters) -> Line:
    small = f"one of under {method.min_cluster_size} rows"
    if isinstance(method, HierarchyParameters):
        count = method.leaves or "as many as suit the number of rows"
        return "Leaves", f"{count}, under a Ward tree; {small} joins its neighbours"
    assert isinstance(method, KMeansParameters)
    fate = "joins its neighbours" if terms.z_scores else "is left blank"
    return "Clusters", f"{method.n_clusters}; {small} {fate}"


def _start(terms: Terms, method: LloydParameters) -> str:
    if terms.start_size:
        return f"given by {terms.proposer}, in secret"
    if method.epsilon is not None:
        return "spread over the bounds, whatever the rows"
    if method.n_init is None:
        return f"k-means++, the best of up to {method.most_automatic_runs} runs, fewer in a large job"
    return "k-means++" + (f", the best of {method.n_init} runs" if method.n_init > 1 else "")


def _stop(method: LloydParameters) -> str:
    if method.epsilon is not None:
        return f"after {method.max_iter or 'a number of'} iterations, fixed in advance"
    tol = method.tol if isinstance(method, KMeansParameters) else 0
    moves = f"no centroid moves by over {tol:g} of the widest range" if tol else "nothing moves"
    return f"when {moves}, or after {method.max_iter} iterations"


def _outputs(terms: Terms, method: LloydParameters) -> str:
    outputs = ["the centroids"]
    if not isinstance(method, KMeansParameters) or method.show_sizes:
        outputs.append("their sizes")
    if method.show_inertia if isinstance(method, KMeansParameters) else method.epsilon is None:
        outputs.append("the inertia")
    outputs.append("the labels of their own rows" if terms.gives_labels else "no labels")
    return f"{', '.join(outputs[:-1])} and {outputs[-1]}"

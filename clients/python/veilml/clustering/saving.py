"""A result as a JSON file: what every owner gets, with the terms that say how rows are scaled and filled."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from veilml.clustering.status import Job
from veilml_common.files import write_atomically
from veilml_common.jobs import Terms
from veilml_core.errors import InputError, Reason
from veilml_protos import clustering_pb2 as pb

FORMAT = "veilml-clusters"
VERSION = 1
_MAX_BYTES = 16 << 20


def write_result(path: str | PathLike[str], result: dict[str, Any]) -> None:
    """`result` has the fields of a ClusterResult."""
    terms, sizes, leaves = result["terms"], result["sizes_"], result["leaves"]
    centres = zip(result["cluster_centers_"].tolist(), result["blank_"], strict=True)
    document = {
        "format": FORMAT,
        "version": VERSION,
        "owner": result["owner"],
        "terms": terms.to_json(),
        "rows": result["job"].rows,
        "columns": terms.coordinates,
        "scales": terms.grid.scales.tolist(),  # for other programs; it follows from the terms
        "centroids": [None if blank else centre for centre, blank in centres],
        "sizes": None if sizes is None else sizes.tolist(),
        "inertia": result["inertia_"],
        "iterations": result["n_iter_"],
        "leaves": leaves and {"centroids": leaves.centres.tolist(), "clusters": leaves.clusters.tolist()},
    }
    try:
        write_atomically(path, json.dumps(document, indent=1).encode())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.", "Choose another file.") from None


def read_result(path: str | PathLike[str]) -> dict[str, Any]:
    """The fields of a ClusterResult, with any `leaves` as a pair of arrays."""
    try:
        with Path(path).open("rb") as file:
            document = json.loads(file.read(_MAX_BYTES))
        if document["format"] != FORMAT:
            raise ValueError
        if document["version"] > VERSION:
            raise InputError(f"{path} comes from a newer veilml.", reason=Reason.UNSUPPORTED_VERSION)
        return _checked(document)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        hint = "`veilml cluster result --save FILE` writes one."
        raise InputError(f"{path} is not a saved result, or is damaged.", hint) from None


def _checked(document: dict[str, Any]) -> dict[str, Any]:
    terms = Terms.from_json(document["terms"])
    uploads = [pb.JobUpload(owner=owner, rows=document["rows"][owner]) for owner in terms.owners]
    job = Job.from_views([pb.Job(terms=terms.to_bytes(), state=pb.JOB_STATE_DONE, uploads=uploads)])
    if not terms.clusters_rows or not 0 < len(document["centroids"]) <= job.setting.n_clusters:
        raise ValueError
    blank = np.array([centre is None for centre in document["centroids"]])
    centres = np.full((len(blank), terms.dimensions), np.nan)
    centres[~blank] = _points([centre for centre in document["centroids"] if centre is not None], terms)
    sizes = None if document["sizes"] is None else np.array(document["sizes"], np.int64).reshape(blank.shape)
    if terms.kind == "hierarchy" and (sizes is None or blank.any() or sizes.min() < 1):
        raise ValueError
    if leaves := document["leaves"]:
        points = _points(leaves["centroids"], terms)
        leaves = points, np.array(leaves["clusters"], np.intp).reshape(len(points))
        if set(leaves[1].tolist()) != set(range(len(blank))):
            raise ValueError
    return {
        "cluster_centers_": centres,
        "blank_": blank,
        "sizes_": sizes,
        "inertia_": None if document["inertia"] is None else float(document["inertia"]),
        "n_iter_": int(document["iterations"]),
        "job": job,
        "owner": str(document["owner"]),
        "terms": terms,
        "leaves": leaves or None,
    }


def _points(listed: list[Any], terms: Terms) -> np.ndarray:
    points = np.array(listed, np.float64).reshape(len(listed), terms.dimensions)
    if not np.isfinite(points).all():
        raise ValueError
    return points

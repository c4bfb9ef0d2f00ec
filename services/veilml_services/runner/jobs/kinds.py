"""The kinds of job that a runner knows."""

from veilml_services.runner.jobs.job import Job, Workspace
from veilml_services.runner.jobs.kmeans import KMeansJob


def job_for(workspace: Workspace) -> Job:
    """The job that the terms ask for."""
    return KMeansJob(workspace)

"""The kinds of job that a runner knows."""

from veilml_common.jobs.parameters import DescribeParameters
from veilml_services.runner.jobs.describe import DescribeJob
from veilml_services.runner.jobs.job import Job, Workspace
from veilml_services.runner.jobs.kmeans import KMeansJob


def job_for(workspace: Workspace) -> Job:
    """The job that the terms ask for."""
    if isinstance(parameters := workspace.terms.parameters, DescribeParameters):
        return DescribeJob(workspace, parameters)
    return KMeansJob(workspace)

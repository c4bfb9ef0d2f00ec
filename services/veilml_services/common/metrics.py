"""Every metric. Labels come from fixed sets (methods, status codes, reasons), never from a caller."""

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)

CALLS = Counter("veilml_calls_total", "Calls that have ended.", ["method", "code"])
CALL_SECONDS = Histogram("veilml_call_seconds", "Time spent in a call.", ["method"], buckets=_SECONDS)
ACTIVE_CALLS = Gauge("veilml_active_calls", "Calls in progress.")
REFUSALS = Counter("veilml_refusals_total", "Calls that ended in an error, by reason.", ["reason"])
DEPENDENCY_UP = Gauge("veilml_dependency_up", "Whether the last check passed.", ["dependency"])
CERTIFICATE_EXPIRY = Gauge("veilml_certificate_expiry_timestamp_seconds", "When the certificate ends.")
ROWS = Counter("veilml_rows_total", "Rows that a runner has charged for.")
SESSIONS = Counter("veilml_sessions_total", "Sessions that a runner has opened.")
LEASES = Gauge("veilml_leases", "Logins, and pairs of a login and a model, that a runner served just now.")
MISSING_KEYS = Gauge("veilml_missing_keys", "Keys that the model-store knows and the key-holder lacks.")
JOBS = Gauge("veilml_jobs", "Unfinished clustering jobs in the model-store.", ["state"])
JOBS_ENDED = Counter("veilml_jobs_ended_total", "Clustering jobs that have ended.", ["state"])
RUNNING_JOBS = Gauge("veilml_running_jobs", "Clustering jobs that a runner is working on.")
JOB_ATTEMPTS = Counter("veilml_job_attempts_total", "A runner's attempts at jobs.", ["outcome"])
PEER_BYTES = Counter("veilml_peer_bytes_total", "Bytes of jobs that a runner has exchanged with peers.")
PEER_UP = Gauge("veilml_peer_up", "Whether a configured peer answered when last asked.", ["peer"])

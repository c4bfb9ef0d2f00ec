groups:
  - name: veilml
    rules:
      # A pod that is gone leaves no `up` of 0 behind, so absence counts too.
      - alert: VeilmlServiceDown
        expr: >-
          max by (job) (up{job=~"model-store|key-holder|protocol-runner"}) == 0
          or absent(up{job="model-store"}) or absent(up{job="key-holder"}) or absent(up{job="protocol-runner"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.job }} answers. Read its log."

      - alert: VeilmlDependencyDown
        expr: min by (job, dependency) (veilml_dependency_up) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "A {{ $labels.job }} cannot use {{ $labels.dependency }}. Its /readyz gives the cause."

      # A rotation takes a minute or two to reach every replica.
      - alert: VeilmlKeyLost
        expr: max(veilml_missing_keys) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The key-holder lacks a key. Restore its key file from a backup.

      - alert: VeilmlStorageFull
        expr: sum by (job) (increase(veilml_refusals_total{reason="STORAGE_FULL"}[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.job }} refuses writes. Free space on the database's disk."

      - alert: VeilmlInternalErrors
        expr: sum by (job) (increase(veilml_refusals_total{reason="INTERNAL"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.job }} met a fault of its own. Search its log for 'call failed'."

      - alert: VeilmlOverloaded
        expr: >-
          sum by (job) (rate(veilml_refusals_total{reason="BUSY"}[5m]))
          / sum by (job) (rate(veilml_calls_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.job }} turns away over 5% of its calls. Add replicas."

      - alert: VeilmlSlowClassification
        expr: >-
          histogram_quantile(0.95, sum by (le) (
            rate(veilml_call_seconds_bucket{method=~"ClassificationService/(Score|Decide)"}[5m])
          )) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One Score or Decide call in twenty takes over a second. Add runners.

      - alert: VeilmlPeerUnreachable
        expr: max by (peer) (veilml_peer_up) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No runner reaches the peer {{ $labels.peer }}, so its clustering jobs wait."

      - alert: VeilmlJobsFailing
        expr: sum(increase(veilml_jobs_ended_total{state="failed"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A clustering job has failed. Read the runners' logs.

      - alert: VeilmlPasswordGuessing
        expr: sum(rate(veilml_refusals_total{reason=~"WRONG_PASSWORD|TOO_MANY_LOGINS"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than one login a second fails.

      - alert: VeilmlCertificateExpiring
        expr: min by (job) (veilml_certificate_expiry_timestamp_seconds) - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.job }}'s certificate ends within 30 days. Renew it with veilml-service init."

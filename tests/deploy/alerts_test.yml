# For `promtool test rules`. Each alert has a case that fires it, and one just short of that.
rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - name: a service is down only when all its replicas are, or are gone
    interval: 1m
    input_series:
      - {series: 'up{job="model-store", instance="a"}', values: 1x4 0x20}
      - {series: 'up{job="key-holder", instance="a"}', values: 1x4 stale}
      - {series: 'up{job="protocol-runner", instance="a"}', values: 0x25}
      - {series: 'up{job="protocol-runner", instance="b"}', values: 1x25}
    alert_rule_test:
      - {eval_time: 6m, alertname: VeilmlServiceDown}
      - eval_time: 8m
        alertname: VeilmlServiceDown
        exp_alerts:
          - exp_labels: {severity: critical, job: model-store}
            exp_annotations: {summary: No model-store answers. Read its log.}
          - exp_labels: {severity: critical, job: key-holder}
            exp_annotations: {summary: No key-holder answers. Read its log.}

  - name: a failover or a rotation is no alarm, but an outage or a lost key is
    interval: 1m
    input_series:
      - {series: 'veilml_dependency_up{job="protocol-runner", dependency="redis"}', values: 1 0 0 1 1 0x10}
      - {series: 'veilml_missing_keys{job="key-holder"}', values: 0 1 1 0 0 1x10}
    alert_rule_test:
      - {eval_time: 2m, alertname: VeilmlDependencyDown}
      - {eval_time: 2m, alertname: VeilmlKeyLost}
      - eval_time: 9m
        alertname: VeilmlDependencyDown
        exp_alerts:
          - exp_labels: {severity: critical, job: protocol-runner, dependency: redis}
            exp_annotations: {summary: A protocol-runner cannot use redis. Its /readyz gives the cause.}
      - eval_time: 9m
        alertname: VeilmlKeyLost
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: The key-holder lacks a key. Restore its key file from a backup.}

  - name: one full disk or fault is reported, and then forgotten
    interval: 1m
    input_series:
      - {series: 'veilml_refusals_total{job="model-store", reason="STORAGE_FULL"}', values: 0x4 1x20}
      - {series: 'veilml_refusals_total{job="key-holder", reason="INTERNAL"}', values: 0x4 1x20}
      - {series: 'veilml_refusals_total{job="protocol-runner", reason="BUDGET_SPENT"}', values: 0+50x25}
    alert_rule_test:
      - eval_time: 6m
        alertname: VeilmlStorageFull
        exp_alerts:
          - exp_labels: {severity: critical, job: model-store}
            exp_annotations: {summary: The model-store refuses writes. Free space on the database's disk.}
      - eval_time: 6m
        alertname: VeilmlInternalErrors
        exp_alerts:
          - exp_labels: {severity: warning, job: key-holder}
            exp_annotations: {summary: The key-holder met a fault of its own. Search its log for 'call failed'.}
      - {eval_time: 20m, alertname: VeilmlStorageFull}
      - {eval_time: 20m, alertname: VeilmlInternalErrors}

  - name: load that lasts
    interval: 1m
    input_series:
      - {series: 'veilml_calls_total{job="protocol-runner"}', values: 0+1000x20}
      - {series: 'veilml_refusals_total{job="protocol-runner", reason="BUSY"}', values: 0+60x20}
      - {series: 'veilml_calls_total{job="model-store"}', values: 0+1000x20}
      - {series: 'veilml_refusals_total{job="model-store", reason="BUSY"}', values: 0+40x20}
      - {series: 'veilml_refusals_total{job="model-store", reason="WRONG_PASSWORD"}', values: 0+90x20}
      - {series: 'veilml_call_seconds_bucket{method="ClassificationService/Score", le="1.0"}', values: 0+90x20}
      - {series: 'veilml_call_seconds_bucket{method="ClassificationService/Score", le="2.5"}', values: 0+100x20}
      - {series: 'veilml_call_seconds_bucket{method="ClassificationService/Score", le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: VeilmlOverloaded}
      - {eval_time: 9m, alertname: VeilmlSlowClassification}
      - {eval_time: 9m, alertname: VeilmlPasswordGuessing}
      - eval_time: 16m
        alertname: VeilmlOverloaded
        exp_alerts:
          - exp_labels: {severity: warning, job: protocol-runner}
            exp_annotations: {summary: The protocol-runner turns away over 5% of its calls. Add replicas.}
      - eval_time: 16m
        alertname: VeilmlSlowClassification
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: One Score or Decide call in twenty takes over a second. Add runners.}
      - eval_time: 16m
        alertname: VeilmlPasswordGuessing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: More than one login a second fails.}

  - name: clustering
    interval: 1m
    input_series:
      - {series: 'veilml_peer_up{peer="bank", instance="a"}', values: 0x20}
      - {series: 'veilml_peer_up{peer="bank", instance="b"}', values: 1x4 0x15}
      - {series: 'veilml_jobs_ended_total{state="cancelled"}', values: 0+1x20}
      - {series: 'veilml_jobs_ended_total{state="failed"}', values: 0x14 1x5}
    alert_rule_test:
      - {eval_time: 12m, alertname: VeilmlPeerUnreachable}
      - {eval_time: 12m, alertname: VeilmlJobsFailing}
      - eval_time: 16m
        alertname: VeilmlPeerUnreachable
        exp_alerts:
          - exp_labels: {severity: warning, peer: bank}
            exp_annotations: {summary: "No runner reaches the peer bank, so its clustering jobs wait."}
      - eval_time: 16m
        alertname: VeilmlJobsFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: A clustering job has failed. Read the runners' logs.}

  - name: a certificate with 30 days and 5 minutes left
    interval: 1m
    input_series:
      - {series: 'veilml_certificate_expiry_timestamp_seconds{job="key-holder"}', values: 2592300x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: VeilmlCertificateExpiring}
      - eval_time: 6m
        alertname: VeilmlCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning, job: key-holder}
            exp_annotations: {summary: "The key-holder's certificate ends within 30 days. Renew it with veilml-service init."}

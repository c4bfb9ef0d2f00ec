# For the cluster's own Prometheus. A headless Service's name stands for each of its ready replicas.
rule_files: [alerts.yml]
scrape_configs:
  - job_name: model-store
    dns_sd_configs: [{names: [model-store.veilml.svc.cluster.local], type: A, port: 9464}]
  - job_name: key-holder
    dns_sd_configs: [{names: [key-holder.veilml.svc.cluster.local], type: A, port: 9464}]
  - job_name: protocol-runner
    dns_sd_configs: [{names: [protocol-runner.veilml.svc.cluster.local], type: A, port: 9464}]

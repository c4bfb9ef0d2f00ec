global:
  scrape_interval: 10s
  evaluation_interval: 30s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: model-store
    static_configs: [{targets: ["model-store:9464"]}]
  - job_name: key-holder
    static_configs: [{targets: ["key-holder:9464"]}]
  - job_name: protocol-runner
    static_configs: [{targets: ["protocol-runner:9464"]}]

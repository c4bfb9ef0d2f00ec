apiVersion: 1
providers:
  - name: veilml
    type: file
    options: {path: /etc/grafana/veilml}

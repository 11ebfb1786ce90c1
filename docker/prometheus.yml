global:
  scrape_interval: 5s
  evaluation_interval: 5s
  external_labels:
    er_monitor_url: http://127.0.0.1:9464 # the live page, as a reader of the alert would reach it
    er_monitor_docs: docs # the address of this project's docs folder, wherever you host it

rule_files: [alerts.yml]

alerting:
  alertmanagers:
    - static_configs: [{ targets: ["alertmanager:9093"] }]

scrape_configs:
  - job_name: er-monitor
    static_configs: [{ targets: ["monitor:9464"] }]

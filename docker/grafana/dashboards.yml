apiVersion: 1
providers:
  - name: er-monitor
    type: file
    options: { path: /etc/grafana/dashboards }

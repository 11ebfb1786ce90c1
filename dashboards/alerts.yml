# Prometheus alert rules for er-monitor. docs/alerts.md is their runbook.
# For the links to work, set the external labels er_monitor_url and
# er_monitor_docs in prometheus.yml, as docker/prometheus.yml does.
# A monitor that restarts exports nothing for a while. `keep_firing_for` (Prometheus 2.42 or later)
# bridges that, until ERMonitorAbsent takes over.
groups:
  - name: er-monitor
    rules:
      - alert: ERBlackHoleSuspected
        expr: er_black_holes{status="suspected"} > 0
        keep_firing_for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Clusters that look like black holes: {{ $value }}"
          explain_url: "{{ $externalLabels.er_monitor_url }}/explain?status=suspected"
          runbook_url: "{{ $externalLabels.er_monitor_docs }}/alerts.md#erblackholesuspected"

      - alert: ERBlackHoleConfirmed
        expr: er_black_holes{status="confirmed"} > 0
        keep_firing_for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Clusters that gold shows to hold many entities: {{ $value }}"
          explain_url: "{{ $externalLabels.er_monitor_url }}/explain?status=confirmed"
          runbook_url: "{{ $externalLabels.er_monitor_docs }}/alerts.md#erblackholeconfirmed"

      - alert: ERBlackHoleGrowing
        expr: er_black_hole_records >= 2 * min_over_time(er_black_hole_records[30m])
        keep_firing_for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Black hole {{ $labels.alert }} has doubled within 30 minutes, to {{ $value }} records"
          explain_url: "{{ $externalLabels.er_monitor_url }}/explain?alert={{ $labels.alert }}"
          runbook_url: "{{ $externalLabels.er_monitor_docs }}/alerts.md#erblackholegrowing"

      - alert: ERLostMatches
        expr: er_alerts{kind="lost_matches"} > 0
        keep_firing_for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Matches are being lost: new records join clusters far less often than before"
          page_url: "{{ $externalLabels.er_monitor_url }}/"
          runbook_url: "{{ $externalLabels.er_monitor_docs }}/alerts.md#erlostmatches"

      - alert: ERBelowMinimum
        expr: er_below_minimum == 1
        keep_firing_for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.measure }} is under its declared minimum"
          page_url: "{{ $externalLabels.er_monitor_url }}/"
          runbook_url: "{{ $externalLabels.er_monitor_docs }}/alerts.md#erbelowminimum"

      - alert: ERFragmented
        expr: er_alerts{kind="fragmented"} > 0
        keep_firing_for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A gold entity is spread over too many clusters"
          page_url: "{{ $externalLabels.er_monitor_url }}/"
          runbook_url: "{{ $externalLabels.er_monitor_docs }}/alerts.md#erfragmented"

      - alert: ERRunRegression
        expr: er_alerts{kind="regression"} > 0
        keep_firing_for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The latest run is worse than the last good one"
          page_url: "{{ $externalLabels.er_monitor_url }}/"
          runbook_url: "{{ $externalLabels.er_monitor_docs }}/alerts.md#errunregression"

      - alert: ERRunsEroding
        expr: er_run_overall_lost_merges_ratio > 0.1
        keep_firing_for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the merges have been lost over the kept runs"
          page_url: "{{ $externalLabels.er_monitor_url }}/"
          runbook_url: "{{ $externalLabels.er_monitor_docs }}/alerts.md#errunseroding"

      - alert: ERRunOverdue
        expr: time() - er_run_timestamp_seconds > 2 * 86400
        keep_firing_for: 5m
        labels: { severity: warning }
        annotations:
          summary: "No new run has arrived for two days"
          page_url: "{{ $externalLabels.er_monitor_url }}/"
          runbook_url: "{{ $externalLabels.er_monitor_docs }}/alerts.md#errunoverdue"

      - alert: ERVerdictUnknown
        expr: er_verdict{verdict="unknown"} == 1 unless on (job, instance) er_source_up == 0
        for: 10m
        keep_firing_for: 5m
        labels: { severity: critical }
        annotations:
          summary: The monitor cannot tell whether the pipeline is healthy
          page_url: "{{ $externalLabels.er_monitor_url }}/"
          runbook_url: "{{ $externalLabels.er_monitor_docs }}/alerts.md#erverdictunknown"

      - alert: ERNotice
        expr: er_notices{code!="invalid_events"} > 0
        for: 15m
        keep_firing_for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A notice bears on the result: {{ $labels.code }}"
          page_url: "{{ $externalLabels.er_monitor_url }}/"
          runbook_url: "{{ $externalLabels.er_monitor_docs }}/alerts.md#ernotice"

      - alert: ERStreamSilent
        expr: >-
          er_events_total == er_events_total offset 1h
          unless on (job, instance) (er_source_up == 0 or er_run_timestamp_seconds)
        keep_firing_for: 5m
        labels: { severity: warning }
        annotations:
          summary: No valid event has arrived for an hour
          runbook_url: "{{ $externalLabels.er_monitor_docs }}/alerts.md#erstreamsilent"

      - alert: ERRollingAUCLow
        expr: er_rolling_auc < 0.85
        for: 10m
        keep_firing_for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Scores rank pairs poorly: the rolling AUC is {{ $value | humanizePercentage }}"
          runbook_url: "{{ $externalLabels.er_monitor_docs }}/alerts.md#errollingauclow"

      - alert: ERScoreDrift
        expr: er_score_drift == 1
        keep_firing_for: 5m
        labels: { severity: warning }
        annotations:
          summary: The distribution of match scores has shifted
          runbook_url: "{{ $externalLabels.er_monitor_docs }}/alerts.md#erscoredrift"

      - alert: ERInvalidInput
        expr: >-
          rate(er_invalid_events_total[10m])
          > 0.001 * (rate(er_invalid_events_total[10m]) + rate(er_events_total[10m]))
        for: 5m
        keep_firing_for: 5m
        labels: { severity: warning }
        annotations:
          summary: More than one event in a thousand is invalid
          runbook_url: "{{ $externalLabels.er_monitor_docs }}/alerts.md#erinvalidinput"

      - alert: ERGoldBroken
        expr: er_gold_file_ok == 0
        for: 5m
        keep_firing_for: 5m
        labels: { severity: warning }
        annotations:
          summary: The gold file cannot be read, and an older gold is in force
          runbook_url: "{{ $externalLabels.er_monitor_docs }}/alerts.md#ergoldbroken"

      - alert: ERLagging
        expr: er_source_lag{unit="messages"} > 100000 or er_source_lag{unit="bytes"} > 50000000
        for: 10m
        keep_firing_for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The monitor is {{ $value | humanize }} {{ $labels.unit }} behind"
          runbook_url: "{{ $externalLabels.er_monitor_docs }}/alerts.md#erlagging"

      - alert: ERSourceDown
        expr: er_source_up == 0
        for: 2m
        keep_firing_for: 5m
        labels: { severity: critical }
        annotations:
          summary: The monitor cannot read its source
          runbook_url: "{{ $externalLabels.er_monitor_docs }}/alerts.md#ersourcedown"

      - alert: ERMonitorAbsent
        expr: >-
          er_ready == 0
          or (up == 0 and on (job, instance) last_over_time(er_ready[1d]))
          or (absent(er_ready) unless on () (up == 0 and on (job, instance) last_over_time(er_ready[1d])))
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The monitor is down, or is not ready
          runbook_url: "{{ $externalLabels.er_monitor_docs }}/alerts.md#ermonitorabsent"

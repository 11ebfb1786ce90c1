# promtool test rules dashboards/alerts.test.yml
# A case with no exp_alerts expects silence.
rule_files: [alerts.yml]
tests:
  - name: ERBlackHoleSuspected, which lasts through a restart of the monitor
    interval: 1m
    external_labels: &links { er_monitor_url: "http://monitor", er_monitor_docs: "http://docs" }
    input_series:
      - { series: 'er_black_holes{status="suspected"}', values: 0 2 stale _ _ 2 0x10 }
      - { series: 'er_black_holes{status="confirmed"}', values: 1 0 1x15 }
    alert_rule_test:
      - { alertname: ERBlackHoleSuspected, eval_time: 0m }
      - { alertname: ERBlackHoleSuspected, eval_time: 12m }
      - alertname: ERBlackHoleSuspected
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, status: suspected }
            exp_annotations:
              summary: "Clusters that look like black holes: 2"
              explain_url: http://monitor/explain?status=suspected
              runbook_url: http://docs/alerts.md#erblackholesuspected

  - name: ERBlackHoleConfirmed
    interval: 1m
    external_labels: *links
    input_series:
      - { series: 'er_black_holes{status="confirmed"}', values: 0 1 0x10 }
      - { series: 'er_black_holes{status="suspected"}', values: 1 0 1x10 }
    alert_rule_test:
      - { alertname: ERBlackHoleConfirmed, eval_time: 0m }
      - { alertname: ERBlackHoleConfirmed, eval_time: 8m }
      - alertname: ERBlackHoleConfirmed
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, status: confirmed }
            exp_annotations:
              summary: "Clusters that gold shows to hold many entities: 1"
              explain_url: http://monitor/explain?status=confirmed
              runbook_url: http://docs/alerts.md#erblackholeconfirmed

  - name: ERBlackHoleGrowing
    interval: 1m
    external_labels: *links
    input_series:
      - { series: 'er_black_hole_records{alert="bh-7"}', values: 20+5x6 50x40 }
    alert_rule_test:
      - { alertname: ERBlackHoleGrowing, eval_time: 3m }
      - { alertname: ERBlackHoleGrowing, eval_time: 45m }
      - alertname: ERBlackHoleGrowing
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, alert: bh-7 }
            exp_annotations:
              summary: "Black hole bh-7 has doubled within 30 minutes, to 45 records"
              explain_url: http://monitor/explain?alert=bh-7
              runbook_url: http://docs/alerts.md#erblackholegrowing

  - name: ERVerdictUnknown, unless ERSourceDown says why
    interval: 1m
    external_labels: *links
    input_series:
      - { series: 'er_verdict{instance="a",verdict="unknown"}', values: 1x3 0x5 1x20 }
      - { series: 'er_verdict{instance="a",verdict="ok"}', values: 0x3 1x5 0x20 }
      - { series: 'er_verdict{instance="b",verdict="unknown"}', values: 1x30 }
      - { series: 'er_source_up{instance="b"}', values: 0x30 }
    alert_rule_test:
      - { alertname: ERVerdictUnknown, eval_time: 3m }
      - { alertname: ERVerdictUnknown, eval_time: 15m }
      - alertname: ERVerdictUnknown
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, verdict: unknown }
            exp_annotations:
              summary: "The monitor cannot tell whether the pipeline is healthy"
              page_url: http://monitor/
              runbook_url: http://docs/alerts.md#erverdictunknown

  - name: ERNotice
    interval: 1m
    external_labels: *links
    input_series:
      - { series: 'er_notices{code="no_scores"}', values: 1x30 }
      - { series: 'er_notices{code="invalid_events"}', values: 1x30 }
      - { series: 'er_notices{code="gold_unseen"}', values: 1x5 stale }
    alert_rule_test:
      - { alertname: ERNotice, eval_time: 5m }
      - alertname: ERNotice
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, code: no_scores }
            exp_annotations:
              summary: "A notice bears on the result: no_scores"
              page_url: http://monitor/
              runbook_url: http://docs/alerts.md#ernotice

  - name: ERStreamSilent
    interval: 1m
    external_labels: *links
    input_series:
      - { series: 'er_events_total', values: 0+100x10 1000x70 1100+100x20 }
    alert_rule_test:
      - { alertname: ERStreamSilent, eval_time: 5m }
      - { alertname: ERStreamSilent, eval_time: 65m }
      - { alertname: ERStreamSilent, eval_time: 90m }
      - alertname: ERStreamSilent
        eval_time: 75m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "No valid event has arrived for an hour"
              runbook_url: http://docs/alerts.md#erstreamsilent

  - name: ERRollingAUCLow
    interval: 1m
    external_labels: *links
    input_series:
      - { series: 'er_rolling_auc', values: 0.97x5 0.7x20 }
    alert_rule_test:
      - { alertname: ERRollingAUCLow, eval_time: 5m }
      - { alertname: ERRollingAUCLow, eval_time: 12m }
      - alertname: ERRollingAUCLow
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Scores rank pairs poorly: the rolling AUC is 70%"
              runbook_url: http://docs/alerts.md#errollingauclow

  - name: ERScoreDrift
    interval: 1m
    external_labels: *links
    input_series:
      - { series: 'er_score_drift', values: 0 1 0x10 }
    alert_rule_test:
      - { alertname: ERScoreDrift, eval_time: 0m }
      - { alertname: ERScoreDrift, eval_time: 8m }
      - alertname: ERScoreDrift
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "The distribution of match scores has shifted"
              runbook_url: http://docs/alerts.md#erscoredrift

  - name: ERInvalidInput
    interval: 1m
    external_labels: *links
    input_series:
      - { series: 'er_events_total', values: 0+10000x60 }
      - { series: 'er_invalid_events_total', values: 0+1x29 30+500x30 }
    alert_rule_test:
      - { alertname: ERInvalidInput, eval_time: 29m }
      - alertname: ERInvalidInput
        eval_time: 50m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "More than one event in a thousand is invalid"
              runbook_url: http://docs/alerts.md#erinvalidinput

  - name: ERGoldBroken
    interval: 1m
    external_labels: *links
    input_series:
      - { series: 'er_gold_file_ok', values: 1x5 0x10 }
    alert_rule_test:
      - { alertname: ERGoldBroken, eval_time: 5m }
      - { alertname: ERGoldBroken, eval_time: 8m }
      - alertname: ERGoldBroken
        eval_time: 14m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "The gold file cannot be read, and an older gold is in force"
              runbook_url: http://docs/alerts.md#ergoldbroken

  - name: ERLagging
    interval: 1m
    external_labels: *links
    input_series:
      - { series: 'er_source_lag{unit="messages"}', values: 500000x4 10x10 200000x20 }
      - { series: 'er_source_lag{unit="bytes"}', values: 200000x40 }
    alert_rule_test:
      - { alertname: ERLagging, eval_time: 4m }
      - { alertname: ERLagging, eval_time: 15m }
      - alertname: ERLagging
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, unit: messages }
            exp_annotations:
              summary: "The monitor is 200k messages behind"
              runbook_url: http://docs/alerts.md#erlagging

  - name: ERSourceDown
    interval: 1m
    external_labels: *links
    input_series:
      - { series: 'er_source_up', values: 1 0 1 0x5 }
    alert_rule_test:
      - { alertname: ERSourceDown, eval_time: 1m }
      - { alertname: ERSourceDown, eval_time: 2m }
      - alertname: ERSourceDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: "The monitor cannot read its source"
              runbook_url: http://docs/alerts.md#ersourcedown

  - name: ERMonitorAbsent when one of two dies
    interval: 1m
    external_labels: *links
    input_series:
      - { series: 'er_ready{job="er",instance="a"}', values: 1x10 stale }
      - { series: 'up{job="er",instance="a"}', values: 1x10 0x20 }
      - { series: 'er_ready{job="er",instance="b"}', values: 1x30 }
      - { series: 'up{job="other",instance="c"}', values: 0x30 }
    alert_rule_test:
      - { alertname: ERMonitorAbsent, eval_time: 10m }
      - { alertname: ERMonitorAbsent, eval_time: 13m }
      - alertname: ERMonitorAbsent
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, job: er, instance: a }
            exp_annotations:
              summary: "The monitor is down, or is not ready"
              runbook_url: http://docs/alerts.md#ermonitorabsent

  - name: ERMonitorAbsent when none was ever seen
    interval: 1m
    external_labels: *links
    input_series:
      - { series: 'up{job="other"}', values: 1x30 }
    alert_rule_test:
      - { alertname: ERMonitorAbsent, eval_time: 2m }
      - alertname: ERMonitorAbsent
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: "The monitor is down, or is not ready"
              runbook_url: http://docs/alerts.md#ermonitorabsent

  - name: ERLostMatches, and no other kind of alert
    interval: 1m
    external_labels: *links
    input_series:
      - { series: 'er_alerts{kind="lost_matches"}', values: 0 1x3 0x10 }
      - { series: 'er_alerts{kind="score_drift"}', values: 1x15 }
    alert_rule_test:
      - { alertname: ERLostMatches, eval_time: 0m }
      - { alertname: ERLostMatches, eval_time: 12m }
      - alertname: ERLostMatches
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, kind: lost_matches }
            exp_annotations:
              summary: "Matches are being lost: new records join clusters far less often than before"
              page_url: http://monitor/
              runbook_url: http://docs/alerts.md#erlostmatches

  - name: ERBelowMinimum, for the measure that is under it
    interval: 1m
    external_labels: *links
    input_series:
      - { series: 'er_below_minimum{measure="pair_recall"}', values: 0 1x3 0x10 }
      - { series: 'er_below_minimum{measure="match_rate"}', values: 0x15 }
    alert_rule_test:
      - { alertname: ERBelowMinimum, eval_time: 0m }
      - { alertname: ERBelowMinimum, eval_time: 12m }
      - alertname: ERBelowMinimum
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, measure: pair_recall }
            exp_annotations:
              summary: "pair_recall is under its declared minimum"
              page_url: http://monitor/
              runbook_url: http://docs/alerts.md#erbelowminimum

  - name: ERFragmented
    interval: 1m
    external_labels: *links
    input_series:
      - { series: 'er_alerts{kind="fragmented"}', values: 0 1x3 0x10 }
      - { series: 'er_alerts{kind="black_hole"}', values: 1x15 }
    alert_rule_test:
      - { alertname: ERFragmented, eval_time: 0m }
      - { alertname: ERFragmented, eval_time: 12m }
      - alertname: ERFragmented
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning, kind: fragmented }
            exp_annotations:
              summary: "A gold entity is spread over too many clusters"
              page_url: http://monitor/
              runbook_url: http://docs/alerts.md#erfragmented

  - name: ERRunRegression
    interval: 1m
    external_labels: *links
    input_series:
      - { series: 'er_alerts{kind="regression"}', values: 0 1x3 0x10 }
      - { series: 'er_alerts{kind="black_hole"}', values: 1x15 }
    alert_rule_test:
      - { alertname: ERRunRegression, eval_time: 0m }
      - { alertname: ERRunRegression, eval_time: 12m }
      - alertname: ERRunRegression
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, kind: regression }
            exp_annotations:
              summary: "The latest run is worse than the last good one"
              page_url: http://monitor/
              runbook_url: http://docs/alerts.md#errunregression

  - name: ERRunsEroding, though every single run passed
    interval: 1m
    external_labels: *links
    input_series:
      - { series: 'er_run_overall_lost_merges_ratio', values: 0.04 0.08 0.12x2 0.02x10 }
      - { series: 'er_run_passed', values: 1x15 }
    alert_rule_test:
      - { alertname: ERRunsEroding, eval_time: 1m }
      - { alertname: ERRunsEroding, eval_time: 12m }
      - alertname: ERRunsEroding
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "12% of the merges have been lost over the kept runs"
              page_url: http://monitor/
              runbook_url: http://docs/alerts.md#errunseroding

  - name: ERRunOverdue
    interval: 5m
    external_labels: *links
    input_series:
      - { series: 'er_run_timestamp_seconds', values: 0x600 180000x20 }
    alert_rule_test:
      - { alertname: ERRunOverdue, eval_time: 47h }
      - { alertname: ERRunOverdue, eval_time: 51h }
      - alertname: ERRunOverdue
        eval_time: 49h
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "No new run has arrived for two days"
              page_url: http://monitor/
              runbook_url: http://docs/alerts.md#errunoverdue

  - name: ERStreamSilent is quiet between whole runs
    interval: 1m
    input_series:
      - { series: er_events_total, values: 500x90 }
      - { series: er_run_timestamp_seconds, values: 0x90 }
    alert_rule_test:
      - { alertname: ERStreamSilent, eval_time: 80m }

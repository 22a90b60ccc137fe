rule_files: [../../manifests/chart/monitoring/alerts.yaml]
tests:
  - name: a limit that is reached again and again fires, and a single burst does not
    interval: 30s
    input_series:
      - {series: 'nsalloc_limit_reached_total{pod="a", limit="pending_births"}', values: 0+5x20 100x20}
      - {series: 'nsalloc_limit_reached_total{pod="a", limit="connections"}', values: 0x4 900x36}
    alert_rule_test:
      - alertname: NsallocLimitReached
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, limit: pending_births}
            exp_annotations:
              summary: nsalloc keeps reaching its limit pending_births; find who sends the requests, and close the webhook port.
      - {alertname: NsallocLimitReached, eval_time: 14m, exp_alerts: []}

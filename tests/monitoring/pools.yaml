rule_files: [../../manifests/chart/monitoring/alerts.yaml]
tests:
  - name: a nearly full pool fires once for two replicas, counts resting blocks, and clears when it is extended
    interval: 1m
    input_series:
      - {series: 'nsalloc_blocks{pod="a", pool="low", state="taken"}', values: 60x10}
      - {series: 'nsalloc_blocks{pod="a", pool="low", state="resting"}', values: 30x10}
      - {series: 'nsalloc_blocks{pod="a", pool="low", state="free"}', values: 10x5 110x4}
      - {series: 'nsalloc_blocks{pod="b", pool="low", state="taken"}', values: 60x10}
      - {series: 'nsalloc_blocks{pod="b", pool="low", state="resting"}', values: 30x10}
      - {series: 'nsalloc_blocks{pod="b", pool="low", state="free"}', values: 10x5 110x4}
      - {series: 'nsalloc_blocks{pod="a", pool="roomy", state="taken"}', values: 89x10}
      - {series: 'nsalloc_blocks{pod="a", pool="roomy", state="free"}', values: 11x10}
    alert_rule_test:
      - alertname: NsallocPoolNearlyFull
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, pool: low}
            exp_annotations: {summary: "Pool low is 90% full; extend it, or close it and add another."}
      - {alertname: NsallocPoolNearlyFull, eval_time: 6m, exp_alerts: []}

  - name: blocks that are set aside are neither room nor use
    interval: 1m
    input_series:
      - {series: 'nsalloc_blocks{pool="full", state="taken"}', values: 10x5}
      - {series: 'nsalloc_blocks{pool="full", state="free"}', values: 0x5}
      - {series: 'nsalloc_blocks{pool="full", state="set_aside"}', values: 990x5}
      - {series: 'nsalloc_blocks{pool="roomy", state="taken"}', values: 1x5}
      - {series: 'nsalloc_blocks{pool="roomy", state="free"}', values: 9x5}
      - {series: 'nsalloc_blocks{pool="roomy", state="set_aside"}', values: 990x5}
    alert_rule_test:
      - alertname: NsallocPoolNearlyFull
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, pool: full}
            exp_annotations: {summary: "Pool full is 100% full; extend it, or close it and add another."}

  - name: a pool with under a day left fires, across a change of pods, whatever is set aside
    interval: 1m
    input_series:
      - {series: 'nsalloc_blocks{pod="old", pool="ci", state="resting"}', values: 0+1x49 stale}
      - {series: 'nsalloc_blocks{pod="old", pool="ci", state="free"}', values: 1000-1x49 stale}
      - {series: 'nsalloc_blocks{pod="new", pool="ci", state="resting"}', values: _x50 50+1x40}
      - {series: 'nsalloc_blocks{pod="new", pool="ci", state="free"}', values: _x50 950-1x40}
      - {series: 'nsalloc_blocks{pod="new", pool="ci", state="set_aside"}', values: _x50 50000x40}
    alert_rule_test:
      - alertname: NsallocPoolFillingFast
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, pool: ci}
            exp_annotations:
              summary: Pool ci has 920 free blocks, under a day's worth at the last hour's rate.

  - name: a pool with a day and a half left is quiet for two replicas, and so is one that was shrunk
    interval: 1m
    input_series:
      - {series: 'nsalloc_blocks{pod="a", pool="slow", state="taken"}', values: 0+1x90}
      - {series: 'nsalloc_blocks{pod="a", pool="slow", state="free"}', values: 2240-1x90}
      - {series: 'nsalloc_blocks{pod="b", pool="slow", state="taken"}', values: 0+1x90}
      - {series: 'nsalloc_blocks{pod="b", pool="slow", state="free"}', values: 2240-1x90}
      - {series: 'nsalloc_blocks{pod="a", pool="shrunk", state="taken"}', values: 5x90}
      - {series: 'nsalloc_blocks{pod="a", pool="shrunk", state="free"}', values: 9000x49 100x40}
    alert_rule_test:
      - {alertname: NsallocPoolFillingFast, eval_time: 80m, exp_alerts: []}

  - name: closing a full pool ends both alerts
    interval: 1m
    input_series:
      - {series: 'nsalloc_blocks{pool="old", state="taken"}', values: 0+1x90}
      - {series: 'nsalloc_blocks{pool="old", state="free"}', values: 0x90}
      - {series: 'nsalloc_pool_closed{pool="old"}', values: 0x80 1x9}
    alert_rule_test:
      - alertname: NsallocPoolFillingFast
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, pool: old}
            exp_annotations:
              summary: Pool old has 0 free blocks, under a day's worth at the last hour's rate.
      - {alertname: NsallocPoolFillingFast, eval_time: 82m, exp_alerts: []}
      - {alertname: NsallocPoolNearlyFull, eval_time: 82m, exp_alerts: []}

rule_files: [../../manifests/chart/monitoring/alerts.yaml]
tests:
  - name: a conflict fires through a change of leader, and clears when it is mended
    interval: 1m
    input_series:
      - {series: 'nsalloc_conflicts{pod="a"}', values: 2x2 0x7}
      - {series: 'nsalloc_conflicts{pod="b"}', values: 0x2 2x4 0x2}
    alert_rule_test:
      - alertname: NsallocConflict
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: 2 namespaces overlap another; Events with the reason Conflict name them.}
      - {alertname: NsallocConflict, eval_time: 8m, exp_alerts: []}

  - name: a long wait fires
    interval: 1m
    input_series:
      - {series: 'nsalloc_namespaces_waiting{pod="a"}', values: 3x10}
      - {series: 'nsalloc_longest_wait_seconds{pod="a"}', values: 1+60x10}
      - {series: 'nsalloc_namespaces_waiting{pod="b"}', values: 0x10}
      - {series: 'nsalloc_longest_wait_seconds{pod="b"}', values: 0x10}
    alert_rule_test:
      - {alertname: NsallocNamespacesWaiting, eval_time: 4m, exp_alerts: []}
      - alertname: NsallocNamespacesWaiting
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Namespaces that wait for values: 3. Their Events say why."}

  - name: a stream of short waits is quiet
    interval: 1m
    input_series:
      - {series: 'nsalloc_namespaces_waiting{pod="a"}', values: 40x10}
      - {series: 'nsalloc_longest_wait_seconds{pod="a"}', values: 2x10}
    alert_rule_test:
      - {alertname: NsallocNamespacesWaiting, eval_time: 10m, exp_alerts: []}

  - name: a refused configuration fires once, and only the leader's view counts
    interval: 1m
    input_series:
      - {series: 'nsalloc_leader{pod="a"}', values: 1x15}
      - {series: 'nsalloc_config_in_force{pod="a"}', values: 0x6 1x8}
      - {series: 'nsalloc_leader{pod="b"}', values: 0x15}
      - {series: 'nsalloc_config_in_force{pod="b"}', values: 0x15}
    alert_rule_test:
      - alertname: NsallocConfigRefused
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The ConfigMap nsalloc-config is not in force; its Events say why.}
      - {alertname: NsallocConfigRefused, eval_time: 15m, exp_alerts: []}

  - name: a handover is quiet, and replicas that all stand by fire
    interval: 1m
    input_series:
      - {series: 'nsalloc_leader{pod="a"}', values: 1x5 0x14}
      - {series: 'nsalloc_leader{pod="b"}', values: 0x7 1x4 0x7}
    alert_rule_test:
      - {alertname: NsallocNoLeader, eval_time: 7m, exp_alerts: []}
      - {alertname: NsallocNoLeader, eval_time: 12m, exp_alerts: []}
      - alertname: NsallocNoLeader
        eval_time: 18m
        exp_alerts: &no-leader
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of nsalloc leads, or none is scraped; new namespaces may be getting no values.

  - name: no replica scraped at all fires
    interval: 1m
    input_series: []
    alert_rule_test:
      - {alertname: NsallocNoLeader, eval_time: 5m, exp_alerts: *no-leader}

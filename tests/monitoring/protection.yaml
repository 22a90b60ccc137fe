rule_files: [../../manifests/chart/monitoring/alerts.yaml]
tests:
  - name: a missing configuration fires once a namespace has a mode, and is not also told as unreachable
    interval: 1m
    input_series:
      - {series: 'nsalloc_webhook_configurations_missing{pod="a"}', values: 1x20}
      - {series: 'nsalloc_webhooks_unreachable{pod="a"}', values: 1x20}
      - {series: 'nsalloc_namespaces{pod="a", mode="off"}', values: 5x20}
      - {series: 'nsalloc_namespaces{pod="a", mode="isolate"}', values: 0x9 1x10}
    alert_rule_test:
      - {alertname: NsallocWebhooksMissing, eval_time: 9m, exp_alerts: []}
      - {alertname: NsallocWebhooksUnreachable, eval_time: 15m, exp_alerts: []}
      - alertname: NsallocWebhooksMissing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A webhook configuration of nsalloc is missing, so new pods run unprotected; upgrade the chart again.

  - name: a replica without a certificate fires nothing, and one that ends in 13 days does
    interval: 1m
    input_series:
      - {series: 'nsalloc_certificate_expiry_timestamp_seconds{pod="a"}', values: 0x60}
      - {series: 'nsalloc_certificate_expiry_timestamp_seconds{pod="b"}', values: 9000000x29 1123200x30}
    alert_rule_test:
      - {alertname: NsallocCertificateEnding, eval_time: 29m, exp_alerts: []}
      - alertname: NsallocCertificateEnding
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The certificate of nsalloc's webhooks ends within two weeks, and has not been renewed.

  - name: one refusal fires nothing, and a controller at its longest backoff does
    interval: 1m
    input_series:
      - series: 'nsalloc_admission_reviews_total{pod="a", webhook="/pods/enforce", result="refused"}'
        values: 0x4 1x54 2x16 3x16 4x16
    alert_rule_test:
      - {alertname: NsallocPodsRefused, eval_time: 36m, exp_alerts: []}
      - alertname: NsallocPodsRefused
        eval_time: 100m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: nsalloc keeps refusing pods; Events with the reason FailedCreate name the workloads.

# Each alert has a runbook entry in docs/monitoring.md.
# Every replica reports the same blocks, and only the leader reports namespaces, so no rule sums over replicas.
groups:
  - name: nsalloc
    rules:
      - alert: NsallocPoolNearlyFull
        expr: |
          max by (pool) (
            sum without (state) (nsalloc_blocks{state=~"taken|resting"})
            / sum without (state) (nsalloc_blocks{state!="set_aside"})
          ) >= 0.9
          unless on (pool) nsalloc_pool_closed == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Pool {{ $labels.pool }} is {{ $value | humanizePercentage }} full; extend it, or close it and add another.

      # Measures the growth of use, not the fall of free blocks, so that resizing a pool is not taken for demand.
      - alert: NsallocPoolFillingFast
        expr: |
          min by (pool) (nsalloc_blocks{state="free"})
          < 24 * (
            max by (pool) (sum without (state) (nsalloc_blocks{state=~"taken|resting"}))
            - max by (pool) (sum without (state) (nsalloc_blocks{state=~"taken|resting"} offset 1h))
          )
          unless on (pool) nsalloc_pool_closed == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Pool {{ $labels.pool }} has {{ $value }} free blocks, under a day's worth at the last hour's rate.

      - alert: NsallocConflict
        expr: max(nsalloc_conflicts) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} namespaces overlap another; Events with the reason Conflict name them."

      # A steady stream of creates always has someone waiting, but nobody for long.
      - alert: NsallocNamespacesWaiting
        expr: max(nsalloc_namespaces_waiting and nsalloc_longest_wait_seconds > 120)
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: "Namespaces that wait for values: {{ $value }}. Their Events say why."

      # A burst of real requests may reach a budget for a moment, and is served all the same.
      - alert: NsallocLimitReached
        expr: sum by (limit) (increase(nsalloc_limit_reached_total[2m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: nsalloc keeps reaching its limit {{ $labels.limit }}; find who sends the requests, and close the webhook port.

      # Only the leader applies a configuration, so the others' view proves nothing.
      - alert: NsallocConfigRefused
        expr: max(nsalloc_config_in_force == 0 and nsalloc_leader == 1)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The ConfigMap nsalloc-config is not in force; its Events say why.

      - alert: NsallocNoLeader
        expr: absent(nsalloc_leader == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of nsalloc leads, or none is scraped; new namespaces may be getting no values.

      - alert: NsallocWebhooksMissing
        expr: max(nsalloc_webhook_configurations_missing) > 0 and max(nsalloc_namespaces{mode!="off"}) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A webhook configuration of nsalloc is missing, so new pods run unprotected; upgrade the chart again.

      - alert: NsallocWebhooksUnreachable
        expr: max(nsalloc_webhooks_unreachable unless nsalloc_webhook_configurations_missing > 0) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The API server cannot reach nsalloc's webhooks, so tenants get no new pods, or unprotected ones.

      - alert: NsallocCertificateEnding
        expr: min(nsalloc_certificate_expiry_timestamp_seconds > 0) - time() < 14 * 86400
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The certificate of nsalloc's webhooks ends within two weeks, and has not been renewed.

      # A controller tries again at least every 17 minutes. One pod that is refused once fires nothing.
      - alert: NsallocPodsRefused
        expr: sum(increase(nsalloc_admission_reviews_total{webhook=~"/pods/(fill|enforce)", result="refused"}[20m])) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: nsalloc keeps refusing pods; Events with the reason FailedCreate name the workloads.

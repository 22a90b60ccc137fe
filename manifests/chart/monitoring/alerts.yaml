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
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Pool {{ $labels.pool }} is {{ $value | humanizePercentage }} full; extend it or add another.

      # Measures the growth of use, not the fall of free blocks, so that resizing a pool is not taken for demand.
      - alert: NsallocPoolFillingFast
        expr: |
          min by (pool) (nsalloc_blocks{state="free"})
          < 24 * (
            max by (pool) (sum without (state) (nsalloc_blocks{state=~"taken|resting"}))
            - max by (pool) (sum without (state) (nsalloc_blocks{state=~"taken|resting"} offset 1h))
          )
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

# A namespace chooses its pool with the label nsalloc.dev/pool, which it must have when it is created.
apiVersion: nsalloc.dev/v1
kind: Config
pools:
  # For namespaces without the label. Its 100,000 blocks use the level ranks below 500,000.
  - name: default
    uidRange: 1000000000-1999999999/10000
    default: true
  # Short-lived namespaces get a pool of their own, so that their churn cannot fill the default one.
  - name: ci
    uidRange: 2000000000-2019999999/10000
    # Pools may not share levels. This one's 2,000 blocks use 5 ranks each.
    mcsOffset: 500000
  # For tools that cannot take large IDs.
  - name: low
    uidRange: 100000-2097151/1000
    mcsOffset: 510000

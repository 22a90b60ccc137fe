# For a cluster that takes namespaces from OpenShift, and gives its new ones IDs from another range.
apiVersion: nsalloc.dev/v1
kind: Config
pools:
  # OpenShift's range, as that cluster has it. Its namespaces keep their values and can be restored, and nobody else
  # gets one of its blocks. Their levels have the ranks below 500,000.
  - name: openshift
    uidRange: 1000000000-1999999999/10000
    closed: true
  - name: own
    uidRange: 600000000-619999999/10000
    default: true
    # Past the levels of the closed pool. The ranks from here on serve 4,755 blocks. For more, end the closed pool
    # sooner: each block that it drops leaves 5 ranks to start lower by.
    mcsOffset: 500000

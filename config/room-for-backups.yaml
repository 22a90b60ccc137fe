# For a cluster into which another cluster's namespaces may be restored, with their values and their files.
apiVersion: nsalloc.dev/v1
kind: Config
pools:
  - name: default
    # The same as in the other cluster.
    uidRange: 1000000000-1999999999/10000
    # New namespaces get blocks from 1500000000/10000 up. A restored one keeps the lower block that it brings.
    # The other cluster must stay below this: with nsalloc, install it with a pool that ends at 1499999999.
    firstOffset: 50000

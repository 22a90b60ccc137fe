# OpenShift's defaults, spelt out: 100,000 blocks of 10,000 UIDs.
# The first block is 1000000000/10000, with the level s0:c1,c0. Picking starts at a random one, unlike on OpenShift,
# so that another cluster is unlikely to give out the same.
apiVersion: nsalloc.dev/v1
kind: Config
mcs:
  # Two categories in each level, out of 1,024: 523,776 levels.
  range: "s0:/2"
  # Each block takes every fifth level.
  labelsPerBlock: 5
pools:
  - name: default
    # START-END/BLOCK_SIZE
    uidRange: 1000000000-1999999999/10000
# The least time for which a deleted namespace's block rests, since its files may outlive it.
quarantine: 24h

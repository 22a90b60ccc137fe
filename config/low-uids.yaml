# For tools that cannot take large IDs: 1,997 blocks of 1,000 UIDs.
apiVersion: nsalloc.dev/v1
kind: Config
pools:
  - name: default
    # Starts above the usual system accounts, and ends within what a ustar archive can record.
    # Check that no directory service, and no node's /etc/subuid, uses this span.
    uidRange: 100000-2097151/1000

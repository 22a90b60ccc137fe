# The node's /var/tmp, once for each tenant. It stands in for storage that tenants share, such as an NFS export.
apiVersion: v1
kind: PersistentVolume
metadata: {name: guide-shop}
spec:
  hostPath: {path: /var/tmp}
  claimRef: {namespace: shop, name: shared}
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Mi}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: guide-blog}
spec:
  hostPath: {path: /var/tmp}
  claimRef: {namespace: blog, name: shared}
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Mi}

apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: shared}
spec:
  storageClassName: ""
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Mi}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: app}
spec:
  selector: {matchLabels: {app: guide}}
  template:
    metadata: {labels: {app: guide}}
    spec:
      # As many charts do.
      securityContext: {runAsUser: 1000, runAsGroup: 1000}
      containers:
        - name: app
          image: busybox:1.37
          command: [sleep, "86400"]
          volumeMounts: [{name: shared, mountPath: /shared}]
      volumes: [{name: shared, persistentVolumeClaim: {claimName: shared}}]
      terminationGracePeriodSeconds: 1
      # Both tenants' pods must be on one node, to see the same folder.
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - labelSelector: {matchLabels: {app: guide}}
              namespaces: [shop, blog]
              topologyKey: kubernetes.io/hostname

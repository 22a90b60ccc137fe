# Rendered from manifests/chart by 'make manifests'. Do not edit.
---
# Source: nsalloc/templates/disruption-budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nsalloc
  namespace: "nsalloc-system"
  labels:
    app.kubernetes.io/name: nsalloc
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: nsalloc
---
# Source: nsalloc/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nsalloc
  namespace: "nsalloc-system"
  labels:
    app.kubernetes.io/name: nsalloc
    app.kubernetes.io/version: "0.1.0"
---
# Source: nsalloc/templates/config.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: nsalloc-config
  namespace: "nsalloc-system"
  labels:
    app.kubernetes.io/name: nsalloc
    app.kubernetes.io/version: "0.1.0"
data:
  config.yaml: |
    apiVersion: nsalloc.dev/v1
    kind: Config
    pools:
      - name: default
        uidRange: 1000000000-1999999999/10000
---
# Source: nsalloc/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nsalloc
  labels:
    app.kubernetes.io/name: nsalloc
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, patch]
  # To notice another installation.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [nsalloc]
    verbs: [list]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
# Source: nsalloc/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nsalloc
  labels:
    app.kubernetes.io/name: nsalloc
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nsalloc
subjects:
  - kind: ServiceAccount
    name: nsalloc
    namespace: "nsalloc-system"
---
# Source: nsalloc/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nsalloc
  namespace: "nsalloc-system"
  labels:
    app.kubernetes.io/name: nsalloc
    app.kubernetes.io/version: "0.1.0"
# RBAC cannot limit `create` to a name.
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [nsalloc-config]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [nsalloc-ledger]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [nsalloc]
    verbs: [get, watch, update, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
# Source: nsalloc/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nsalloc
  namespace: "nsalloc-system"
  labels:
    app.kubernetes.io/name: nsalloc
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nsalloc
subjects:
  - kind: ServiceAccount
    name: nsalloc
    namespace: "nsalloc-system"
---
# Source: nsalloc/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: nsalloc
  namespace: "nsalloc-system"
  labels:
    app.kubernetes.io/name: nsalloc
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: nsalloc
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
---
# Source: nsalloc/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nsalloc
  namespace: "nsalloc-system"
  labels:
    app.kubernetes.io/name: nsalloc
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: nsalloc
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nsalloc
        app.kubernetes.io/version: "0.1.0"
    spec:
      serviceAccountName: nsalloc
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: nsalloc
          # Spreads each revision by itself, so that an upgrade does not end on one node.
          matchLabelKeys: [pod-template-hash]
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: nsalloc
          image: "nsalloc:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --namespace=nsalloc-system
            - --require-config
            - --metrics-addr=0.0.0.0:8080
            - --log-format=text
          env:
            - name: RUST_LOG
              value: nsalloc=info
          ports:
            - name: metrics
              containerPort: 8080
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests:
              cpu: 20m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError

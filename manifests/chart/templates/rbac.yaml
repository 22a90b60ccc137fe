apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "nsalloc.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nsalloc
  labels:
    {{- include "nsalloc.labels" . | nindent 4 }}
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
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nsalloc
  labels:
    {{- include "nsalloc.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nsalloc
subjects:
  {{- include "nsalloc.subjects" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "nsalloc.metadata" . | nindent 2 }}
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
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "nsalloc.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nsalloc
subjects:
  {{- include "nsalloc.subjects" . | nindent 2 }}

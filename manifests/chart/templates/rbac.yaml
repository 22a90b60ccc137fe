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
  {{- if .Values.holdVolumes }}
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list, watch, patch]
  {{- end }}
  {{- if .Values.webhooks.enabled }}
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # To know their class, under the mode contain.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get]
  # To know who else has a volume's files, and what its class and its driver do to them.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csidrivers]
    verbs: [list, watch]
  # To keep the CA bundle in them.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [nsalloc]
    verbs: [list, watch, patch]
  {{- end }}
---
# For whoever may set a namespace's values by hand: restore tools, and GitOps that pins them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nsalloc-assign
  labels:
    {{- include "nsalloc.labels" . | nindent 4 }}
rules:
  - apiGroups: [nsalloc.dev]
    resources: [allocations]
    verbs: [assign]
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
    verbs: [get, list, watch, update, patch]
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
  {{- if .Values.holdVolumes }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [nsalloc-history]
    verbs: [get, update]
  {{- end }}
  {{- if .Values.webhooks.enabled }}
  # To know its own image, the only one that a pod of `nsalloc adopt` may have.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [nsalloc]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [nsalloc-tls]
    verbs: [list, watch{{ if not .Values.webhooks.certManager.enabled }}, update{{ end }}]
  {{- if not .Values.webhooks.certManager.enabled }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  {{- end }}
  {{- end }}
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

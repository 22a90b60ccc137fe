{{- if .Values.webhooks.enabled }}
# A request keeps its seat in the API server while it waits for a webhook. With seats of its own, nsalloc can
# write the ledger even when such requests have taken all of theirs.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: nsalloc
  labels:
    {{- include "nsalloc.labels" . | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 20
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing: {queues: 1, handSize: 1, queueLengthLimit: 500}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: nsalloc
  labels:
    {{- include "nsalloc.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration:
    name: nsalloc
  matchingPrecedence: 1000
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: nsalloc, namespace: {{ .Release.Namespace | quote }}}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: [get, create, update], namespaces: ["*"], clusterScope: true}
        # The barrier, which a claim waits for.
        - {apiGroups: [""], resources: [namespaces], verbs: [patch], namespaces: [{{ .Release.Namespace | quote }}]}
{{- end }}

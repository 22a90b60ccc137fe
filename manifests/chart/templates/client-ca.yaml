{{- if and .Values.webhooks.enabled .Values.webhooks.clientCA }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: nsalloc-client-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nsalloc.labels" . | nindent 4 }}
data:
  {{- dict "ca.crt" .Values.webhooks.clientCA | toYaml | nindent 2 }}
{{- end }}

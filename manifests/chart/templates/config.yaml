{{- with .Values.config }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: nsalloc-config
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "nsalloc.labels" $ | nindent 4 }}
data:
  {{- dict "config.yaml" . | toYaml | nindent 2 }}
{{ end }}

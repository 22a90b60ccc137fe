{{/* Names are fixed, since a cluster has one installation. */}}

{{- define "nsalloc.selector" -}}
app.kubernetes.io/name: nsalloc
{{- end }}

{{- define "nsalloc.labels" -}}
{{ include "nsalloc.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "nsalloc.metadata" -}}
name: nsalloc
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "nsalloc.labels" . | nindent 2 }}
{{- end }}

{{- define "nsalloc.subjects" -}}
- kind: ServiceAccount
  name: nsalloc
  namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{- define "nsalloc.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* What every webhook has. Takes the root, a name, a path, a failure policy and the side effects. */}}
{{- define "nsalloc.webhook" -}}
{{- $root := index . 0 -}}
- name: {{ index . 1 }}.nsalloc.dev
  clientConfig:
    service:
      name: nsalloc
      namespace: {{ $root.Release.Namespace | quote }}
      port: {{ $root.Values.webhooks.port }}
      path: {{ index . 2 }}
  failurePolicy: {{ index . 3 }}
  sideEffects: {{ index . 4 }}
  timeoutSeconds: 10
  admissionReviewVersions: [v1]
{{- end }}

{{- define "nsalloc.exempt" -}}
{{ concat (list "kube-system" .Release.Namespace) .Values.webhooks.exemptNamespaces | uniq | toJson }}
{{- end }}

{{/*
The conditions that every namespace webhook starts with. They go by the name and not by the label
kubernetes.io/metadata.name, which a namespace with generateName can forge.
*/}}
{{- define "nsalloc.guarded" -}}
- name: not-exempt
  expression: >-
    !(object.metadata.?name.orValue("") in {{ include "nsalloc.exempt" . }})
- name: not-nsalloc
  expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:nsalloc"
{{- end }}

{{- define "nsalloc.namespaceUpdates" -}}
- apiGroups: [""]
  apiVersions: [v1]
  operations: [UPDATE]
  resources: [namespaces, namespaces/status, namespaces/finalize]
{{- end }}

{{- define "nsalloc.home" -}}
matchLabels:
  kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
{{- end }}

{{/* The rest are CEL expressions. */}}

{{- define "nsalloc.keys" -}}
["uid-range", "supplemental-groups", "mcs"].map(key, "openshift.io/sa.scc." + key)
{{- end }}

{{/* Takes "object" or "oldObject". */}}
{{- define "nsalloc.isShared" -}}
({{ . }}.metadata.?annotations[?"nsalloc.dev/shared"].orValue("") == "true")
{{- end }}

{{/* Takes an expression for a mode. An unknown one counts as enforce. */}}
{{- define "nsalloc.strength" -}}
{"off": 0, "warn": 1, "fill": 2}[?{{ . }}].orValue(3)
{{- end }}

{{/* Takes the root, and "object" or "oldObject". */}}
{{- define "nsalloc.strengthOf" -}}
{{ include "nsalloc.strength" (printf "%s.metadata.?labels[?\"nsalloc.dev/pods\"].orValue(%q)" (index . 1) (index . 0).Values.pods.defaultMode) }}
{{- end }}

{{/* A new namespace for which the requester needs `assign`. */}}
{{- define "nsalloc.isPrivileged" -}}
{{ include "nsalloc.keys" . }}.exists(key, object.metadata.?annotations[?key].hasValue())
|| {{ include "nsalloc.isShared" "object" }}
|| {{ include "nsalloc.strengthOf" (list . "object") }} < {{ include "nsalloc.strength" (quote .Values.pods.defaultMode) }}
{{- end }}

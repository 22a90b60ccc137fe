{{- if and .Values.webhooks.enabled .Values.webhooks.certManager.enabled }}
# A long-lived CA signs the serving certificate, so that renewing it needs no new CA bundle.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: nsalloc-root
  namespace: {{ .Release.Namespace | quote }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: nsalloc-ca
  namespace: {{ .Release.Namespace | quote }}
spec:
  isCA: true
  commonName: nsalloc CA
  secretName: nsalloc-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: nsalloc-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "nsalloc.metadata" . | nindent 2 }}
spec:
  ca: {secretName: nsalloc-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "nsalloc.metadata" . | nindent 2 }}
spec:
  dnsNames: ["nsalloc.{{ .Release.Namespace }}.svc"]
  secretName: nsalloc-tls
  privateKey: {algorithm: ECDSA}
  issuerRef: {kind: Issuer, name: nsalloc}
{{- end }}

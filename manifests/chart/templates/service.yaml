apiVersion: v1
kind: Service
metadata:
  {{- include "nsalloc.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "nsalloc.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: {{ .Values.metrics.port }}
      targetPort: metrics
    {{- if .Values.webhooks.enabled }}
    - name: webhook
      port: {{ .Values.webhooks.port }}
      targetPort: webhook
    {{- end }}

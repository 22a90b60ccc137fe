{{- $clientCA := and .Values.webhooks.enabled .Values.webhooks.clientCA -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "nsalloc.metadata" . | nindent 2 }}
  {{- $webhooks := .Values.webhooks.enabled }}
  {{- $features := dict "webhooks" $webhooks "own-certificate" (and $webhooks (not .Values.webhooks.certManager.enabled)) "hold-volumes" .Values.holdVolumes }}
  {{- range $name, $isOn := $features }}{{ if not $isOn }}{{ $_ := unset $features $name }}{{ end }}{{ end }}
  # nsalloc's commands read these.
  annotations:
    nsalloc.dev/default-mode: {{ ternary .Values.pods.defaultMode "off" $webhooks | quote }}
    nsalloc.dev/features: {{ keys $features | sortAlpha | join "," | quote }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      {{- /* On the host's network a new pod needs the old one's ports, or a node of its own. */}}
      maxUnavailable: {{ if .Values.hostNetwork }}1{{ else }}0{{ end }}
      maxSurge: 1
  selector:
    matchLabels:
      {{- include "nsalloc.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "nsalloc.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- $annotations := deepCopy .Values.podAnnotations }}
      {{- if $clientCA }}
      {{- /* nsalloc reads the file at start, so a new one must replace the pods. */}}
      {{- $_ := set $annotations "nsalloc.dev/client-ca" (sha256sum $clientCA) }}
      {{- end }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: nsalloc
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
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
              {{- include "nsalloc.selector" . | nindent 14 }}
          # Spreads each revision by itself, so that an upgrade does not end on one node.
          matchLabelKeys: [pod-template-hash]
      {{- range $key := list "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with index $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: nsalloc
          image: {{ include "nsalloc.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --namespace={{ .Release.Namespace }}
            - --require-config
            - --metrics-addr={{ .Values.listenAddress }}:{{ .Values.metrics.port }}
            - --log-format={{ .Values.log.format }}
            - --exempt-namespaces={{ include "nsalloc.exempt" . | fromJsonArray | join "," }}
            {{- if .Values.webhooks.enabled }}
            - --webhook-addr={{ .Values.listenAddress }}:{{ .Values.webhooks.port }}
            - --default-pod-mode={{ .Values.pods.defaultMode }}
            {{- with .Values.pods.offNamespaces }}
            - --off-namespaces={{ join "," . }}
            {{- end }}
            - --shutdown-delay=5s
            {{- if .Values.webhooks.certManager.enabled }}
            - --external-certificate
            {{- end }}
            {{- end }}
            {{- if $clientCA }}
            - --client-ca=/etc/nsalloc/client-ca/ca.crt
            {{- end }}
            {{- if .Values.holdVolumes }}
            - --hold-volumes
            {{- else }}
            - --hold-volumes=false
            {{- end }}
            {{- if .Values.takeOver }}
            - --take-over
            {{- end }}
          env:
            - name: RUST_LOG
              value: nsalloc={{ .Values.log.level }}
          ports:
            - name: metrics
              containerPort: {{ .Values.metrics.port }}
            {{- if .Values.webhooks.enabled }}
            - name: webhook
              containerPort: {{ .Values.webhooks.port }}
            {{- end }}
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
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          {{- if $clientCA }}
          volumeMounts:
            - {name: client-ca, mountPath: /etc/nsalloc/client-ca, readOnly: true}
      volumes:
        - name: client-ca
          configMap: {name: nsalloc-client-ca}
          {{- end }}

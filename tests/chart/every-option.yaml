# Reaches every branch of the templates that the defaults do not.
image:
  repository: registry.example/nsalloc
  digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
  pullPolicy: Always
imagePullSecrets: [{name: pull}]
takeOver: true
log: {format: json, level: debug}
priorityClassName: system-cluster-critical
tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
podAnnotations: {example.com/owner: platform}
podLabels: {team: platform}
listenAddress: "[::]"
metrics: {port: 9100}
serviceMonitor: {enabled: true, labels: {release: scrapes}}
prometheusRule: {enabled: true, labels: {release: rules}}
networkPolicy:
  enabled: true
  metricsFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  webhookFrom: [{ipBlock: {cidr: 192.0.2.0/28}}]
hostNetwork: true
webhooks:
  birth: false
  clientCA: "-----BEGIN CERTIFICATE-----"
  exemptNamespaces: [platform]
  certManager:
    enabled: true

image:
  # No image is published: build one, push it, and name it here.
  repository: nsalloc
  # The chart's appVersion if empty.
  tag: ""
  # Takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The text of config.yaml, as in `--set-file config=config/several-pools.yaml`.
# Empty leaves the ConfigMap nsalloc-config to you, and nsalloc waits for it.
config: |
  apiVersion: nsalloc.dev/v1
  kind: Config
  pools:
    - name: default
      uidRange: 1000000000-1999999999/10000

# Allocate although the cluster serves OpenShift's rangeallocations.
takeOver: false

# Keep a block taken while a PersistentVolume has its files, and keep a history of former holders.
# It also keeps the volumes of tenants under isolate and contain from being set free.
# For this nsalloc may list and patch every PersistentVolume.
holdVolumes: true

webhooks:
  enabled: true
  # On a private GKE cluster use 10250, which its firewall lets the API server reach.
  port: 9443
  # Off where a policy engine forbids annotations on new namespaces. They then get their values a moment later.
  birth: true
  # In PEM: the authority of the API server's client certificate. With it, nobody else can call the webhooks.
  clientCA: ""
  # Never blocked, besides kube-system and nsalloc's own. They still get values, unless the platform forbids that.
  exemptNamespaces: []
  # Have cert-manager issue the certificate. nsalloc does so itself otherwise.
  certManager:
    enabled: false

pods:
  # The mode of namespaces without the label nsalloc.dev/pods: "off", warn, fill, enforce, isolate or contain.
  defaultMode: "off"
  # Always off, whatever their label, besides those that no webhook blocks.
  offNamespaces: []
  # What happens to pods in modes above warn while nsalloc is down. With Ignore they start as they are,
  # and a database that restarts under another UID loses its files.
  failurePolicy: Fail

log:
  # text or json
  format: text
  # error, warn, info or debug
  level: info

replicas: 2
resources:
  requests:
    cpu: 20m
    memory: 64Mi
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}
podDisruptionBudget:
  enabled: true

# For clusters whose API server cannot reach pods, such as EKS with another CNI. Both ports must be free on the nodes.
hostNetwork: false
# Use "[::]" where pods have IPv6 addresses.
listenAddress: 0.0.0.0
metrics:
  port: 8080
# These two need the Prometheus Operator. Their labels are for its selectors.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

networkPolicy:
  enabled: false
  # Who may scrape, as NetworkPolicy peers. Empty allows everyone.
  metricsFrom: []
  # Who may call the webhooks, as NetworkPolicy peers: the API server's addresses. Empty allows everyone.
  webhookFrom: []
  # Where the API server listens. nsalloc connects to nothing else.
  apiServerPorts: [443, 6443]

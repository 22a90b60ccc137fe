# The chart with its default values, for the namespace nsalloc-system.
# The Namespace is left out, so that `kubectl delete -k` keeps the ledger.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - nsalloc.yaml

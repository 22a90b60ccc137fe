#!/usr/bin/env bash
# Checks the chart, the manifests rendered from it, and the alerts.
set -euo pipefail
cd "$(dirname "$0")/.."

PATH=$(scripts/tools.sh):$PATH
chart=manifests/chart
alerts=$chart/monitoring/alerts.yaml

fail() {
  echo "error: $*" >&2
  exit 1
}

scripts/render-manifests.sh | diff --unified manifests/nsalloc.yaml - ||
  fail "manifests/nsalloc.yaml differs from the chart; run: make manifests"
kubectl kustomize manifests >/dev/null

version=$(cargo pkgid nsalloc | sed 's/.*[#@]//')
for key in version appVersion; do
  grep -qxF "$key: $version" $chart/Chart.yaml || fail "set $key in $chart/Chart.yaml to the crate's, $version"
done

helm lint --strict --quiet $chart
helm lint --strict --quiet $chart --values tests/chart/every-option.yaml
rendered=$(helm template nsalloc $chart --values tests/chart/every-option.yaml)
for expected in 'kind: '{ServiceMonitor,PrometheusRule,NetworkPolicy,Certificate} 'alert: NsallocNoLeader' \
  --take-over --external-certificate '--metrics-addr=[::]:9100' nsalloc@sha256: 'release: '{scrapes,rules} 'team: platform' \
  --client-ca= 'name: nsalloc-client-ca' 'hostNetwork: true' 192.0.2.0/28 admissions.enforcer/disabled \
  --exempt-namespaces=kube-system,default,platform \
  {imagePullSecrets,priorityClassName,tolerations,affinity,from,example.com/owner}:; do
  grep -qF -- "$expected" <<<"$rendered" || fail "with every option on, the chart lacks: $expected"
done

for misspelt in replicaCount=3 serviceMonitor.enable=true log.format=jsno; do
  refusal=$(helm template nsalloc $chart --set "$misspelt" 2>&1) && fail "the schema accepts $misspelt"
  [[ $refusal == *schema* ]] || fail "$misspelt is refused, but not by the schema: $refusal"
done

promtool check rules --lint-fatal $alerts
promtool test rules tests/monitoring/*.yaml
sed -n 's/.*- alert: //p' $alerts | while read -r alert; do
  grep -qw "alertname: $alert" tests/monitoring/*.yaml || fail "$alert has no test under tests/monitoring"
  grep -qx "### $alert" docs/monitoring.md || fail "$alert has no runbook entry in docs/monitoring.md"
done

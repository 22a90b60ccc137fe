{{- if .Values.webhooks.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "nsalloc.webhookMetadata" . | nindent 2 }}
webhooks:
  {{- include "nsalloc.webhook" (list . "update" "/namespaces/update" "Fail" "NoneOnDryRun") | nindent 2 }}
    rules:
      {{- include "nsalloc.namespaceUpdates" . | nindent 6 }}
    matchConditions:
      {{- include "nsalloc.guarded" . | nindent 6 }}
      # Holders of `assign` weaken the pod mode without this webhook, so they can while nsalloc is down.
      - name: needs-assign
        expression: >-
          {{ include "nsalloc.keys" . }}.exists(key,
          oldObject.metadata.?annotations[?key] != object.metadata.?annotations[?key])
          || {{ include "nsalloc.isShared" "oldObject" }} != {{ include "nsalloc.isShared" "object" }}
          || {{ include "nsalloc.namedGroup" "oldObject" }} != {{ include "nsalloc.namedGroup" "object" }}
          || (({{ include "nsalloc.isWeakerThan" (list . (include "nsalloc.modeOf" (list . "oldObject"))) }}
          || ({{ include "nsalloc.isFsGroupOff" "oldObject" }} && !{{ include "nsalloc.isFsGroupOff" "object" }}))
          && !authorizer.group("nsalloc.dev").resource("allocations").name(request.name).check("assign").allowed())
  {{- include "nsalloc.webhook" (list . "mode" "/namespaces/mode" "Ignore" "None") | nindent 2 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}
      {{- include "nsalloc.namespaceUpdates" . | nindent 6 }}
    objectSelector:
      matchExpressions:
        - {key: nsalloc.dev/pods, operator: Exists}
    matchConditions:
      {{- include "nsalloc.guarded" . | nindent 6 }}
      - name: changes-the-label
        expression: >-
          oldObject == null
          || oldObject.metadata.?labels[?"nsalloc.dev/pods"] != object.metadata.?labels[?"nsalloc.dev/pods"]
  {{- include "nsalloc.webhook" (list . "config" "/config" "Ignore" "None") | nindent 2 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}
    namespaceSelector:
      {{- include "nsalloc.home" . | nindent 6 }}
    # Spares each write of the ledger the cost of the condition.
    objectSelector:
      matchExpressions:
        - {key: app.kubernetes.io/component, operator: NotIn, values: [ledger]}
    matchConditions:
      - name: is-the-configuration
        expression: object.metadata.?name.orValue("") == "nsalloc-config"
  {{- include "nsalloc.webhook" (list . "ledger" "/ledger" "Ignore" "None") | nindent 2 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [configmaps]}
    namespaceSelector:
      {{- include "nsalloc.home" . | nindent 6 }}
    matchConditions:
      - name: is-the-ledger
        expression: oldObject.metadata.name == "nsalloc-ledger"
  {{- include "nsalloc.webhook" (list . "enforce-pods" "/pods/enforce" .Values.pods.failurePolicy "NoneOnDryRun") | nindent 2 }}
    {{- include "nsalloc.pods" (list . "refuse") | nindent 4 }}
  {{- include "nsalloc.webhook" (list . "warn-pods" "/pods/warn" "Ignore" "NoneOnDryRun") | nindent 2 }}
    {{- include "nsalloc.pods" (list . "warn") | nindent 4 }}
  {{- include "nsalloc.webhook" (list . "volume-claims" "/volume-claims" "Fail" "NoneOnDryRun") | nindent 2 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [persistentvolumeclaims]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [persistentvolumeclaims/status]}
    namespaceSelector:
      {{- include "nsalloc.inModes" (list . "privateClaims") | nindent 6 }}
    # No other update comes here, so claims can be resized and deleted while nsalloc is down.
    matchConditions:
      - name: new-or-being-bound
        # A claim that names its volume from the start is bound by its phase alone.
        expression: >-
          oldObject == null || oldObject.spec.?volumeName != object.spec.?volumeName
          || (object.?status.?phase.orValue("") == "Bound" && oldObject.?status.?phase.orValue("") != "Bound")
  {{- include "nsalloc.webhook" (list . "copies" "/copies" "Fail" "NoneOnDryRun") | nindent 2 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [persistentvolumeclaims]}
      - {apiGroups: [snapshot.storage.k8s.io], apiVersions: ["*"], operations: [CREATE], resources: [volumesnapshots]}
      - {apiGroups: [groupsnapshot.storage.k8s.io], apiVersions: ["*"], operations: [CREATE], resources: [volumegroupsnapshots]}
    namespaceSelector:
      {{- include "nsalloc.inModes" (list . "apart") | nindent 6 }}
    matchConditions:
      - name: copies-a-claim
        expression: >-
          object.?spec.?source.?persistentVolumeClaimName.hasValue() || object.?spec.?source.?selector.hasValue()
          || (object.?spec.?dataSourceRef.?kind.orValue("") == "PersistentVolumeClaim"
          && (oldObject == null || oldObject.spec.?volumeName != object.spec.?volumeName))
  {{- include "nsalloc.webhook" (list . "static-disks" "/static-disks" "Fail" "None") | nindent 2 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status]}
    namespaceSelector:
      {{- include "nsalloc.inModes" (list . "apart") | nindent 6 }}
    # Controllers, kubelets and administrators never come here, so they pass while nsalloc is down.
    matchConditions:
      - name: a-tenant-ends-a-pod-with-a-claim-at-once
        # The delete of a collection does not show the period that the pod's own spec gives.
        expression: >-
          has(oldObject.spec.nodeName) && !(oldObject.?status.?phase.orValue("") in ["Succeeded", "Failed"])
          && oldObject.spec.?volumes.orValue([]).exists(volume, has(volume.persistentVolumeClaim) || has(volume.ephemeral))
          && (request.operation == "DELETE"
          ? request.?options.?gracePeriodSeconds.orValue(oldObject.spec.?terminationGracePeriodSeconds.orValue(0)) == 0
          && {{ include "nsalloc.isTenant" (list (list "delete") "pods" "") }}
          : object.?status.?phase.orValue("") in ["Succeeded", "Failed"]
          && {{ include "nsalloc.isTenant" (list (list "patch" "update") "pods" "status") }})
  {{- include "nsalloc.webhook" (list . "claim-owners" "/static-disks" "Fail" "NoneOnDryRun") | nindent 2 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [persistentvolumeclaims, persistentvolumeclaims/status]}
    namespaceSelector:
      {{- include "nsalloc.inModes" (list . "apart") | nindent 6 }}
    matchConditions:
      - name: a-tenant-removes-the-controller
        expression: >-
          oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false)
          && !object.metadata.?ownerReferences.orValue([]).exists(kept, kept.uid == owner.uid && kept.?controller.orValue(false)))
          && ({{ include "nsalloc.isCollector" . }}
          || {{ include "nsalloc.isTenant" (list (list "patch" "update") "persistentvolumeclaims" "") }})
  {{- include "nsalloc.webhook" (list . "adopt-pods" "/pods/adopt" "Fail" "None") | nindent 2 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CONNECT], resources: [pods/exec, pods/attach]}
    # By the name, since labels can be changed, and a request to connect has none.
    matchConditions:
      - name: runs-as-root-for-adopt
        expression: request.name.startsWith("nsalloc-adopt-")
  {{- include "nsalloc.webhook" (list . "workloads" "/workloads" "Ignore" "None") | nindent 2 }}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets, daemonsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
    namespaceSelector:
      {{- include "nsalloc.inModes" (list . "on") | nindent 6 }}
    matchConditions:
      - name: new-or-changed
        expression: oldObject == null || oldObject.spec != object.spec
{{- end }}

{{- /* The rules on volumes that need only the request. They hold while nsalloc is down. */}}

{{- /* A binding, and the start of its policy. Takes the root and a name. */}}
{{- define "nsalloc.policy" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ index . 1 }}
  labels:
    {{- include "nsalloc.labels" (index . 0) | nindent 4 }}
spec:
  policyName: {{ index . 1 }}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ index . 1 }}
  labels:
    {{- include "nsalloc.labels" (index . 0) | nindent 4 }}
{{- end }}

{{- if .Values.webhooks.enabled }}
{{ include "nsalloc.policy" (list . "nsalloc-claims") }}
# A mount does not outlive its claim.
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE, DELETE], resources: [persistentvolumeclaims, persistentvolumeclaims/*]}
    namespaceSelector:
      {{- include "nsalloc.inModes" (list . "apart") | nindent 6 }}
  variables:
    - name: wasProtected
      expression: '"kubernetes.io/pvc-protection" in oldObject.metadata.?finalizers.orValue([])'
    - name: isBeingDeleted
      expression: has(oldObject.metadata.deletionTimestamp)
  validations:
    - expression: >-
        !(request.operation == "UPDATE" && variables.isBeingDeleted && variables.wasProtected
        && !("kubernetes.io/pvc-protection" in object.metadata.?finalizers.orValue([]))
        && {{ include "nsalloc.isTenant" (list (list "patch" "update") "persistentvolumeclaims" "") }})
      reason: Forbidden
      message: >-
        a pod may still have this claim mounted, so it keeps the finalizer kubernetes.io/pvc-protection;
        delete the pods that name it, and it goes by itself
    # A collector tries again, and by then the claim has its finalizer back.
    - expression: >-
        !(request.operation == "DELETE" && !variables.isBeingDeleted && !variables.wasProtected
        && ({{ include "nsalloc.isCollector" . }}
        || {{ include "nsalloc.isTenant" (list (list "delete") "persistentvolumeclaims" "") }}))
      reason: Forbidden
      message: >-
        this claim lacks the finalizer kubernetes.io/pvc-protection, so it could go while a pod has it mounted;
        Kubernetes puts that back within a moment, so try again
---
{{ include "nsalloc.policy" (list . "nsalloc-evictions") }}
# An eviction skips the admission of deletes, and does not show its pod.
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}
    namespaceSelector:
      {{- include "nsalloc.inModes" (list . "apart") | nindent 6 }}
  validations:
    - expression: >-
        !(object.?deleteOptions.?gracePeriodSeconds.orValue(1) == 0
        && {{ include "nsalloc.isTenant" (list (list "create") "pods" "eviction") }})
      reason: Forbidden
      message: >-
        an eviction with a grace period of 0 removes a pod from the API while it may still have a disk mounted;
        ask for 1 or more
{{- if .Values.holdVolumes }}
---
{{ include "nsalloc.policy" (list . "nsalloc-volumes") }}
# A used volume is handed over, and never set free. The volume controller frees one that it has recycled.
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [persistentvolumes]}
    objectSelector:
      matchExpressions:
        - {key: nsalloc.dev/guarded, operator: Exists}
  validations:
    - expression: >-
        !oldObject.spec.?claimRef.?name.hasValue() || object.spec.?claimRef.?name.hasValue()
        || !object.metadata.?labels[?"nsalloc.dev/guarded"].hasValue()
        || request.userInfo.username in ["system:kube-controller-manager", "system:serviceaccount:kube-system:persistent-volume-binder"]
      reason: Forbidden
      message: >-
        this volume has a tenant's files, and without a claimRef any namespace could claim it.
        To give it back to the same claim, remove only claimRef.uid.
        To hand it over, name the next claim in claimRef, without a uid.
        To set it free, remove the label nsalloc.dev/guarded in the same write,
        and if you have wiped it, the annotation nsalloc.dev/uid-range too
{{- end }}
{{- end }}

# While nsalloc is down: in namespaces labelled own-uid=required, admits only pods that run as the namespace's first UID,
# or in a user namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: own-uid
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
    - name: own
      expression: int(namespaceObject.metadata.annotations["openshift.io/sa.scc.uid-range"].find("[0-9]+"))
    - name: ofPod
      expression: object.spec.?securityContext.?runAsUser.orValue(-1)
  validations:
    - expression: >-
        !object.spec.?hostUsers.orValue(true) ||
        (object.spec.containers + object.spec.?initContainers.orValue([])).all(container,
        container.?securityContext.?runAsUser.orValue(variables.ofPod) == variables.own)
      messageExpression: '"each container must run as the namespace''s own UID, " + string(variables.own) + ", or set hostUsers: false"'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: own-uid
spec:
  policyName: own-uid
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {own-uid: required}

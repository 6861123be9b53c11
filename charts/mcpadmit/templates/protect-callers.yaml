{{- /* The operator writes NetworkPolicies for spec.guard.callers. Nobody may have it do what they could not do themselves. */}}
{{- if and (.Values.guard).enabled (or (empty .Values.watchNamespaces) (.Values.catalogs).protect) }}
{{- $name := printf "%s-protect-callers" (include "mcpadmit.fullname" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "mcpadmit.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [mcpadmit.dev], apiVersions: ["*"], resources: [mcpbackends], operations: [CREATE, UPDATE]}
    {{- with .Values.watchNamespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
  matchConditions:
    - name: has-callers
      expression: object.?spec.?guard.?callers.hasValue()
    - name: changes-them-or-the-server
      expression: >-
        oldObject == null || object.?spec.?guard.?callers != oldObject.?spec.?guard.?callers ||
        object.?spec.?url != oldObject.?spec.?url
  validations:
    - expression: >-
        authorizer.group('networking.k8s.io').resource('networkpolicies').namespace(request.namespace).check('create').allowed()
      message: Setting spec.guard.callers, or changing spec.url while it is set, needs the right to create NetworkPolicies in the namespace.
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "mcpadmit.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}

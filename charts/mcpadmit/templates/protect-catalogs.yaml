{{- /* The parentheses allow for an upgrade with --reuse-values from a release without this key. */}}
{{- if (.Values.catalogs).protect }}
{{- $name := printf "%s-protect-catalogs" (include "mcpadmit.fullname" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "mcpadmit.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}
    {{- with .Values.watchNamespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
  matchConditions:
    - name: is-a-catalog
      expression: >-
        object.metadata.name.endsWith('-catalog') &&
        [object, oldObject].exists(o, o != null && (has(o.data) && 'catalog.json' in o.data || has(o.binaryData) && 'catalog.json' in o.binaryData))
  variables:
    # The garbage collector edits owners and finalizers, and anybody may add a label or an annotation.
    - name: isUnchanged
      expression: >-
        oldObject != null && object.?data == oldObject.?data && object.?binaryData == oldObject.?binaryData &&
        object.?immutable == oldObject.?immutable &&
        object.metadata.?labels[?'app.kubernetes.io/managed-by'] == oldObject.metadata.?labels[?'app.kubernetes.io/managed-by']
  validations:
    # Whoever may write a backend's status can already make the operator trust any catalog.
    - expression: >-
        variables.isUnchanged ||
        authorizer.group('mcpadmit.dev').resource('mcpbackends').subresource('status').namespace(request.namespace).check('update').allowed()
      message: Only mcpadmit may write a ConfigMap whose name ends in -catalog and that has the key catalog.json.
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

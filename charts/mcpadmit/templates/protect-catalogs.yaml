{{- /* The parentheses allow for an upgrade with --reuse-values from a release without this key. */}}
{{- $protect := (.Values.catalogs).protect }}
{{- if ternary $protect (empty .Values.watchNamespaces) (kindIs "bool" $protect) }}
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
  # A catalog has the label, or else whatever a reader could take for one: the name, the key, a format and tools.
  # Those words may be spelled with escapes. Two short patterns keep a ConfigMap of 1 MiB within the cost limit.
  matchConditions:
    - name: has-the-name
      expression: object.metadata.name.endsWith('-catalog')
    {{- range $name, $pattern := dict "has-the-format" `(?i)"format"\s*:\s*1\b|\\u00[4-7]` "has-tools" `(?i)"(tools|guarded)"|\\u0[01][4-7]` }}
    - name: {{ $name }}
      expression: >-
        [object, oldObject].exists(o, o != null && o.metadata.?labels[?'mcpadmit.dev/catalog'].hasValue()) ||
        object.?binaryData[?'catalog.json'].hasValue() ||
        object.?data[?'catalog.json'].orValue('').matches(r'{{ $pattern }}')
    {{- end }}
  variables:
    # The garbage collector edits owners and finalizers, and anybody may add a label or an annotation.
    - name: isUnchanged
      expression: >-
        oldObject != null && object.?data == oldObject.?data && object.?binaryData == oldObject.?binaryData &&
        object.?immutable == oldObject.?immutable &&
        ['app.kubernetes.io/managed-by', 'mcpadmit.dev/catalog'].all(key, object.metadata.?labels[?key] == oldObject.metadata.?labels[?key])
  validations:
    # Whoever may write a backend's status can already make the operator trust any catalog.
    - expression: >-
        variables.isUnchanged ||
        authorizer.group('mcpadmit.dev').resource('mcpbackends').subresource('status').namespace(request.namespace).check('update').allowed()
      message: Only mcpadmit may write the catalog of an MCPBackend. A backup tool needs the verb update on mcpbackends/status.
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

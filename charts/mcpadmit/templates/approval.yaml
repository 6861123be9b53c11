{{- /* The parentheses allow for an upgrade with --reuse-values from a release without this key. */}}
{{- if (.Values.approval).requireVerb }}
{{- $name := include "mcpadmit.fullname" . }}
{{- if .Values.watchNamespaces }}
{{- /* Such releases may share a name, and these objects are cluster-scoped. */}}
{{- $name = printf "%s-%s" $name .Release.Namespace }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-approve
  labels: {{- include "mcpadmit.labels" . | nindent 4 }}
    {{- /* The label tells MCPPolicies that every namespace is covered. */}}
    mcpadmit.dev/approve-verb: {{ empty .Values.watchNamespaces | quote }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [mcpadmit.dev]
        apiVersions: ["*"]
        resources: [mcpbackends]
        operations: [CREATE, UPDATE]
  variables:
    - name: isUpdate
      expression: request.operation == 'UPDATE'
    - name: digests
      expression: object.?spec.?approval.?digests.orValue({})
    - name: oldDigests
      expression: "variables.isUpdate ? oldObject.?spec.?approval.?digests.orValue({}) : {}"
    - name: content
      expression: object.?spec.?approval.?content.orValue({})
    - name: oldContent
      expression: "variables.isUpdate ? oldObject.?spec.?approval.?content.orValue({}) : {}"
    - name: addsToolDigest
      expression: >-
        variables.digests != variables.oldDigests &&
        variables.digests.exists(tool, !sets.contains(variables.oldDigests[?tool].orValue([]), variables.digests[tool]))
    - name: addsContentDigest
      expression: >-
        variables.content != variables.oldContent &&
        variables.content.exists(name, !sets.contains(variables.oldContent[?name].orValue([]), variables.content[name]))
    - name: addsDigest
      expression: variables.addsToolDigest || variables.addsContentDigest
    - name: turnsApprovalOff
      expression: >-
        variables.isUpdate && oldObject.?spec.?approval.?required.orValue(false) && !object.?spec.?approval.?required.orValue(false)
    - name: movesApprovals
      expression: variables.isUpdate && object.spec.url != oldObject.spec.url && size(variables.digests) + size(variables.content) > 0
    - name: approvedBy
      expression: object.metadata.?annotations[?'mcpadmit.dev/approved-by'].orValue('')
    - name: setsApprovedBy
      expression: >-
        variables.approvedBy != '' &&
        !(variables.isUpdate && variables.approvedBy == oldObject.metadata.?annotations[?'mcpadmit.dev/approved-by'].orValue(''))
    - name: mayApprove
      expression: authorizer.requestResource.check('approve').allowed()
    # A backup tool creates backends that others approved. An account that may impersonate them gains nothing by that.
    - name: mayRestore
      expression: >-
        !variables.isUpdate && authorizer.group('').resource('users').name(variables.approvedBy).check('impersonate').allowed()
  validations:
    - expression: "!variables.addsDigest || variables.mayApprove"
      reason: Forbidden
      message: Adding a digest to spec.approval needs the verb approve on mcpbackends.
    - expression: "!variables.turnsApprovalOff || variables.mayApprove"
      reason: Forbidden
      message: Turning spec.approval.required off needs the verb approve on mcpbackends.
    - expression: "!variables.movesApprovals || variables.mayApprove"
      reason: Forbidden
      message: Changing spec.url while spec.approval has digests needs the verb approve on mcpbackends.
    - expression: "!variables.setsApprovedBy || variables.mayApprove"
      reason: Forbidden
      message: Setting the annotation mcpadmit.dev/approved-by needs the verb approve on mcpbackends.
    - expression: >-
        !(variables.addsDigest || variables.setsApprovedBy) || variables.approvedBy == request.userInfo.username || variables.mayRestore
      reason: Forbidden
      message: The annotation mcpadmit.dev/approved-by must be your own user name.
      messageExpression: >-
        'The annotation mcpadmit.dev/approved-by must be your own user name, ' + request.userInfo.username +
        ', when you set it or add a digest. kubectl mcpadmit approve sets it; under GitOps, put it in the manifest.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-approve
  labels: {{- include "mcpadmit.labels" . | nindent 4 }}
    mcpadmit.dev/approve-verb: {{ empty .Values.watchNamespaces | quote }}
spec:
  policyName: {{ $name }}-approve
  validationActions: [Deny]
  {{- with .Values.watchNamespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
  {{- end }}
---
# Not aggregated, so that those who edit or administer a namespace cannot approve their own tools.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-approver
  labels: {{- include "mcpadmit.labels" . | nindent 4 }}
rules:
  - apiGroups: [mcpadmit.dev]
    resources: [mcpbackends]
    verbs: [get, list, watch, patch, approve]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
{{- end }}

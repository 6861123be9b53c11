---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: mcppolicies.mcpadmit.dev
spec:
  group: mcpadmit.dev
  names:
    kind: MCPPolicy
    listKind: MCPPolicyList
    plural: mcppolicies
    shortNames:
    - mcppol
    singular: mcppolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.backends
      name: Backends
      type: integer
    - description: The tools that the policy excludes, or in Audit mode would exclude.
      jsonPath: .status.excludedTools
      name: Excluded
      type: integer
    - jsonPath: .status.conditions[?(@.type=="ApprovalProtected")].status
      name: Approval-Protected
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.nextExceptionExpiry
      name: Next-Expiry
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          MCPPolicy sets limits that the authors of MCPBackends cannot loosen. Every policy that
          selects a backend's namespace applies to it, and the strictest wins.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: spec says where the policy applies, and what it demands.
            properties:
              calls:
                description: calls are rules on the arguments of calls. A tool under
                  a Deny rule is excluded unless its backend has a guard.
                items:
                  description: CallRule is a condition on the calls of some tools.
                    The guard enforces it.
                  properties:
                    action:
                      default: Deny
                      description: action is Deny, which refuses a call that fails
                        the rule, or Audit, which only logs it.
                      enum:
                      - Deny
                      - Audit
                      type: string
                    expression:
                      description: |-
                        expression is a CEL expression over tool, arguments and headers. A call fails the rule if the expression is
                        false, ends in an error or costs too much.
                      maxLength: 4096
                      minLength: 1
                      type: string
                    message:
                      description: message tells the model that made the call what
                        is wrong, and what to do.
                      maxLength: 256
                      type: string
                    name:
                      description: name identifies the rule in refusals, logs and
                        exceptions.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    tools:
                      description: tools limits the rule to these names. Without it,
                        it applies to all tools.
                      items:
                        description: 'Pattern matches whole tool names: * stands for
                          any text, and ? for one character.'
                        maxLength: 256
                        minLength: 1
                        type: string
                      maxItems: 64
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - expression
                  - name
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              exceptions:
                description: exceptions waive validations, rules and call rules of
                  this policy for single backends.
                items:
                  description: Exception waives parts of a policy for one backend.
                  properties:
                    backend:
                      description: backend is the MCPBackend, as NAMESPACE/NAME.
                      maxLength: 317
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?/[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    expiresAt:
                      description: expiresAt is when the exception ends. Without it,
                        it lasts until it is removed.
                      format: date-time
                      pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                      type: string
                    reason:
                      description: reason says why the exception was granted.
                      maxLength: 512
                      minLength: 1
                      type: string
                    tools:
                      description: tools limits the exception to these names. Without
                        it, it applies to all tools of the backend.
                      items:
                        description: 'Pattern matches whole tool names: * stands for
                          any text, and ? for one character.'
                        maxLength: 256
                        minLength: 1
                        type: string
                      maxItems: 128
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                    waives:
                      description: waives names validations, rules and call rules
                        of this policy.
                      items:
                        maxLength: 63
                        type: string
                      maxItems: 8
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - backend
                  - reason
                  - waives
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              maxCatalogAge:
                description: |-
                  maxCatalogAge empties a catalog whose last successful check is older than this, even if its backend is suspended.
                  It is from 10s to 8760h. Backends are listed at least twice in that time, whatever their interval.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 10s to 8760h, such as 2h
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,4}$')
                    && duration(self) >= duration('10s') && duration(self) <= duration('8760h')
              mode:
                default: Enforce
                description: mode is Enforce or Audit. In Audit mode the policy excludes
                  nothing, and reports the tools that it would exclude.
                enum:
                - Enforce
                - Audit
                type: string
              namespaceSelector:
                description: namespaceSelector selects the namespaces whose backends
                  the policy governs. {} selects all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              requireApproval:
                description: requireApproval holds each tool until the backend's spec.approval.digests
                  lists its digest.
                type: boolean
              rules:
                description: rules sets a minimum action for rules. A backend's spec.rules
                  can make a rule stricter, but not weaker.
                items:
                  description: RuleFloor is the weakest action that one rule may have.
                  properties:
                    action:
                      description: action is the minimum action. Exclude is stricter
                        than Warn.
                      enum:
                      - Exclude
                      - Warn
                      type: string
                    name:
                      description: name is a rule that is not locked.
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: this rule is locked or unknown; 'mcpadmit rules'
                          lists the rules that take an override
                        rule: self in ['InvalidSchema', 'BreaksClients', 'HiddenCharacters',
                          'CredentialEchoed', 'AppOnlyToolRequiresHeaders', 'SensitiveHeader',
                          'FragileHeaderName', 'UnusualToolName', 'UnportableSchema',
                          'ModelIncompatible', 'InvalidAppResource', 'UnstableDefinition',
                          'DispatcherTool', 'HeaderNotEnforced', 'OrphanHeaderAccepted',
                          'HonestHeaderRejected', 'HeaderUnverified', 'RequiredOrphanHeaderAccepted',
                          'UnsafeIntegerAccepted', 'NoToolsListed', 'HiddenToolUnchecked',
                          'StandardHeadersNotEnforced', 'RepeatedHeaderAccepted',
                          'LegacyProtocolAccepted', 'Pinned']
                  required:
                  - action
                  - name
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              validations:
                description: validations are CEL expressions that every tool must
                  satisfy.
                items:
                  description: Validation is a condition on every tool, or on all
                    content of one kind.
                  properties:
                    expression:
                      description: |-
                        expression is a CEL expression. Its variables are backend, the one that is named like the kind and, for a tool,
                        hints. If it is false or ends in an error, the item is excluded by PolicyViolation.
                      maxLength: 4096
                      minLength: 1
                      type: string
                    kind:
                      description: kind is what the validation is about. Without it,
                        that is tools.
                      enum:
                      - tool
                      - instructions
                      - prompt
                      - template
                      - view
                      - skill
                      type: string
                    message:
                      description: message tells the backend's author what is wrong,
                        and what to do.
                      maxLength: 256
                      type: string
                    name:
                      description: name identifies the validation in findings and
                        exceptions.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - expression
                  - name
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            required:
            - namespaceSelector
            type: object
            x-kubernetes-validations:
            - message: an exception can waive only the validations, rules and call
                rules of this policy
              rule: '!has(self.exceptions) || self.exceptions.all(e, e.waives.all(w,
                has(self.validations) && self.validations.exists(v, v.name == w) ||
                has(self.rules) && self.rules.exists(r, r.name == w) || has(self.calls)
                && self.calls.exists(c, c.name == w)))'
          status:
            default: {}
            description: status says whether the policy compiles, and what it does.
            properties:
              backends:
                description: backends counts the backends that the policy governs.
                format: int32
                type: integer
              conditions:
                description: conditions are Ready and, where they apply, Stalled,
                  ApprovalProtected and UnusedExceptions.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              excludedContent:
                description: excludedContent is the same for content.
                format: int32
                type: integer
              excludedTools:
                description: excludedTools counts the tools that the policy excludes,
                  or in Audit mode would exclude.
                format: int32
                type: integer
              lastCompiled:
                description: |-
                  lastCompiled holds the selector and the expressions that are enforced. If an edit breaks one of them,
                  the one that is recorded here stays in force. It is absent in Audit mode.
                properties:
                  calls:
                    description: calls holds the call rules that are in force.
                    items:
                      description: CallRule is a condition on the calls of some tools.
                        The guard enforces it.
                      properties:
                        action:
                          default: Deny
                          description: action is Deny, which refuses a call that fails
                            the rule, or Audit, which only logs it.
                          enum:
                          - Deny
                          - Audit
                          type: string
                        expression:
                          description: |-
                            expression is a CEL expression over tool, arguments and headers. A call fails the rule if the expression is
                            false, ends in an error or costs too much.
                          maxLength: 4096
                          minLength: 1
                          type: string
                        message:
                          description: message tells the model that made the call
                            what is wrong, and what to do.
                          maxLength: 256
                          type: string
                        name:
                          description: name identifies the rule in refusals, logs
                            and exceptions.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        tools:
                          description: tools limits the rule to these names. Without
                            it, it applies to all tools.
                          items:
                            description: 'Pattern matches whole tool names: * stands
                              for any text, and ? for one character.'
                            maxLength: 256
                            minLength: 1
                            type: string
                          maxItems: 64
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - expression
                      - name
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  namespaceSelector:
                    description: namespaceSelector is the last valid selector.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                  validations:
                    description: validations holds the last expression that compiled
                      under each name.
                    items:
                      description: Validation is a condition on every tool, or on
                        all content of one kind.
                      properties:
                        expression:
                          description: |-
                            expression is a CEL expression. Its variables are backend, the one that is named like the kind and, for a tool,
                            hints. If it is false or ends in an error, the item is excluded by PolicyViolation.
                          maxLength: 4096
                          minLength: 1
                          type: string
                        kind:
                          description: kind is what the validation is about. Without
                            it, that is tools.
                          enum:
                          - tool
                          - instructions
                          - prompt
                          - template
                          - view
                          - skill
                          type: string
                        message:
                          description: message tells the backend's author what is
                            wrong, and what to do.
                          maxLength: 256
                          type: string
                        name:
                          description: name identifies the validation in findings
                            and exceptions.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - expression
                      - name
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              nextExceptionExpiry:
                description: nextExceptionExpiry is when the next exception expires.
                format: date-time
                type: string
              observedGeneration:
                default: -1
                description: observedGeneration is the generation that the conditions
                  describe, or -1 before the first.
                format: int64
                type: integer
              shards:
                description: shards gives the counts of each manager, where several
                  share the fleet.
                items:
                  description: PolicyShard is what one of several managers has counted.
                  properties:
                    backends:
                      description: backends counts the backends that the policy governs.
                      format: int32
                      type: integer
                    excludedContent:
                      description: excludedContent is the same for content.
                      format: int32
                      type: integer
                    excludedTools:
                      description: excludedTools counts the tools that the policy
                        excludes, or in Audit mode would exclude.
                      format: int32
                      type: integer
                    name:
                      description: name is the name of the manager's Lease.
                      maxLength: 63
                      type: string
                    renewTime:
                      description: renewTime is renewed twice an hour. An entry that
                        is two hours old is dropped.
                      format: date-time
                      type: string
                  required:
                  - name
                  - renewTime
                  type: object
                maxItems: 1024
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              unusedExceptions:
                description: unusedExceptions lists the backends that exceptions name,
                  and that the policy does not govern.
                items:
                  description: UnusedException says why the exceptions for one backend
                    have no effect.
                  properties:
                    backend:
                      description: backend is what the exceptions name, as NAMESPACE/NAME.
                      maxLength: 317
                      type: string
                    reason:
                      description: reason is BackendNotFound, NamespaceNotFound or
                        NamespaceNotSelected.
                      maxLength: 64
                      type: string
                  required:
                  - backend
                  - reason
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - backend
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name may have 63 characters at most
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      status: {}

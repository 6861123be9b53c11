---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: mcpbackends.mcpadmit.dev
spec:
  group: mcpadmit.dev
  names:
    kind: MCPBackend
    listKind: MCPBackendList
    plural: mcpbackends
    shortNames:
    - mcpbe
    singular: mcpbackend
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.tools.admitted
      name: Admitted
      type: integer
    - description: The tools that only the guard serves.
      jsonPath: .status.tools.guarded
      name: Guarded
      type: integer
    - jsonPath: .status.tools.excluded
      name: Excluded
      type: integer
    - description: The excluded tools that only await approval.
      jsonPath: .status.tools.held
      name: Held
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="GuardReady")].status
      name: Guard
      type: string
    - jsonPath: .status.conditions[?(@.type=="Exported")].status
      name: Exported
      type: string
    - jsonPath: .status.conditions[?(@.type=="GatewayVerified")].status
      name: Verified
      type: string
    - description: The pods that the readiness gate holds back.
      jsonPath: .status.replicas.gated
      name: Gated
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - description: The content that only awaits approval.
      jsonPath: .status.content.held
      name: Held-Content
      priority: 1
      type: integer
    - jsonPath: .status.protocolVersion
      name: Protocol
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Exported")].reason
      name: Export-Reason
      priority: 1
      type: string
    - jsonPath: .spec.url
      name: URL
      priority: 1
      type: string
    - jsonPath: .status.guard.url
      name: Guard-URL
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          MCPBackend is an MCP server whose tools are listed, judged and, where they pass,
          published in the ConfigMap <name>-catalog.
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
            description: spec says where the server is, and which of its tools may
              be admitted.
            properties:
              approval:
                description: approval keeps each new or changed tool out of the catalog
                  until its digest is approved.
                properties:
                  content:
                    additionalProperties:
                      description: DigestList holds the approved definitions of one
                        tool.
                      items:
                        description: Digest is the SHA-256 of a canonical form.
                        maxLength: 71
                        pattern: ^sha256:[0-9a-f]{64}$
                        type: string
                      maxItems: 16
                      type: array
                    description: |-
                      content is the same for content, by the names server/instructions, prompt/NAME, template/URI_TEMPLATE,
                      view/URI and skill/URI. Only a guard enforces it.
                    maxProperties: 5000
                    type: object
                    x-kubernetes-map-type: atomic
                  digests:
                    additionalProperties:
                      description: DigestList holds the approved definitions of one
                        tool.
                      items:
                        description: Digest is the SHA-256 of a canonical form.
                        maxLength: 71
                        pattern: ^sha256:[0-9a-f]{64}$
                        type: string
                      maxItems: 16
                      type: array
                    description: |-
                      digests maps a tool's name to the digests of its approved definitions. List both the old and
                      the new digest, so that the tool stays admitted during a rollout or a rollback. The digests that
                      mcpadmit approve writes hold for any order of required, enum and type.
                    maxProperties: 5000
                    type: object
                    x-kubernetes-map-type: atomic
                  required:
                    description: required admits a tool only if digests lists its
                      digest under its name, and content only if content does.
                    type: boolean
                type: object
              auth:
                description: auth holds the credentials for listing and probing the
                  server. Use the same ones as the gateway.
                properties:
                  bearerToken:
                    description: 'bearerToken is a Secret key, sent as "Authorization:
                      Bearer".'
                    properties:
                      key:
                        description: key is the key in its data.
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                      name:
                        description: name is the object's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - key
                    - name
                    type: object
                  headers:
                    description: headers are sent with every request to the server.
                    items:
                      description: SecretHeader is a header whose value is in a Secret.
                      properties:
                        name:
                          description: name is the header's name.
                          maxLength: 128
                          pattern: ^[-A-Za-z0-9_.]+$
                          type: string
                          x-kubernetes-validations:
                          - message: this header belongs to HTTP or MCP and cannot
                              be set
                            rule: '!self.lowerAscii().matches(''^(mcp-.*|content-.*|accept|accept-encoding|host|connection|transfer-encoding|upgrade|te|trailer|user-agent)$'')'
                        valueFrom:
                          description: valueFrom is the Secret key that holds the
                            value.
                          properties:
                            key:
                              description: key is the key in its data.
                              maxLength: 253
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                            name:
                              description: name is the object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      required:
                      - name
                      - valueFrom
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                    x-kubernetes-validations:
                    - message: two headers have the same name
                      rule: self.all(a, self.exists_one(b, a.name.lowerAscii() ==
                        b.name.lowerAscii()))
                  oauth2:
                    description: oauth2 gets access tokens with the client credentials
                      grant.
                    properties:
                      audience:
                        description: audience is sent as the audience parameter.
                        maxLength: 2048
                        type: string
                      clientID:
                        description: clientID identifies the client.
                        maxLength: 512
                        minLength: 1
                        type: string
                      clientSecret:
                        description: clientSecret is the Secret key that holds the
                          client secret.
                        properties:
                          key:
                            description: key is the key in its data.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                          name:
                            description: name is the object's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      resource:
                        description: |-
                          resource is sent as the resource parameter of RFC 8707. It is usually the server's URL.
                          Leave it out for Entra ID, which refuses a resource that it does not know.
                        maxLength: 2048
                        type: string
                      scopes:
                        description: scopes are the scopes to ask for.
                        items:
                          description: Scope is an OAuth scope.
                          maxLength: 256
                          pattern: ^[!#-\[\]-~]+$
                          type: string
                        maxItems: 32
                        type: array
                        x-kubernetes-list-type: atomic
                      tokenURL:
                        description: |-
                          tokenURL is the token endpoint. The annotation mcpadmit.dev/allowed-origins
                          on the Secret with the client secret must list both this origin and the server's.
                        maxLength: 2048
                        type: string
                        x-kubernetes-validations:
                        - message: must be an http:// or https:// URL with a host
                          rule: isURL(self) && url(self).getScheme() in ['http', 'https']
                            && url(self).getHostname().size() > 0
                        - message: must not hold a user or password; put credentials
                            in a Secret
                          rule: '!self.matches(''^[^/]*//[^/?#]*@'')'
                    required:
                    - clientID
                    - clientSecret
                    - tokenURL
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set bearerToken or oauth2, not both
                  rule: '!(has(self.bearerToken) && has(self.oauth2))'
                - message: an Authorization header cannot be combined with bearerToken
                    or oauth2
                  rule: '!(has(self.bearerToken) || has(self.oauth2)) || !has(self.headers)
                    || self.headers.all(h, h.name.lowerAscii() != ''authorization'')'
              calls:
                description: calls are rules on the arguments of calls. They need
                  spec.guard.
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
              content:
                description: content selects instructions, prompts, templates, views,
                  skills and plain resources. Only a guard enforces it.
                properties:
                  exclude:
                    description: |-
                      exclude lists patterns for the names server/instructions, prompt/NAME, template/URI_TEMPLATE, view/URI and
                      skill/URI. The name resources stands for all plain resources and their templates.
                    items:
                      description: 'Pattern matches whole tool names: * stands for
                        any text, and ? for one character.'
                      maxLength: 256
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be server/instructions or resources, or start
                          with prompt/, template/, view/, skill/ or *
                        rule: self.matches('^([*]|resources$|server/(instructions$|[*])|(prompt|template|view|skill)/.)')
                    maxItems: 128
                    type: array
                    x-kubernetes-list-type: atomic
                  unlisted:
                    description: unlisted names views and skills that the server gives
                      by their URIs and does not list, so that they can be reviewed.
                    items:
                      maxLength: 2048
                      type: string
                      x-kubernetes-validations:
                      - message: must be view/ or skill/ and then a URI, as in view/ui://orders/chart.html
                        rule: self.startsWith('view/ui://') || self.startsWith('skill/')
                          && self.contains(':')
                    maxItems: 200
                    type: array
                    x-kubernetes-list-type: set
                type: object
              gateways:
                description: gateways lists the gateway objects that the operator
                  writes, so that they allow only the admitted tools.
                items:
                  description: Gateway is an allow-list object that the operator writes
                    for a gateway.
                  properties:
                    agentgateway:
                      description: agentgateway writes an AgentgatewayPolicy.
                      properties:
                        backendName:
                          description: backendName is the AgentgatewayBackend, in
                            the policy's namespace.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        target:
                          description: target is this server's name among that backend's
                            MCP targets. If it is wrong, the gateway allows every
                            tool.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - backendName
                      - target
                      type: object
                    deletionPolicy:
                      default: Retain
                      description: |-
                        deletionPolicy applies when this entry or the backend is deleted.
                        The default is Retain, because without the object the gateway either allows every tool or stops working.
                      enum:
                      - Retain
                      - Delete
                      type: string
                    name:
                      description: name is the object's name.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    namespace:
                      description: |-
                        namespace is the object's namespace, by default the backend's.
                        For any other namespace, the administrator must set --allow-export FROM=TO[:prefixed].
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    toolhive:
                      description: toolhive writes an MCPToolConfig.
                      type: object
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of toolhive and agentgateway
                    rule: has(self.toolhive) != has(self.agentgateway)
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: two entries name the same object
                  rule: 'self.all(a, self.exists_one(b, a.name == b.name && has(a.toolhive)
                    == has(b.toolhive) && (has(a.__namespace__) ? has(b.__namespace__)
                    && a.__namespace__ == b.__namespace__ : !has(b.__namespace__))))'
              guard:
                description: guard puts a reverse proxy before the server, which enforces
                  the catalog. Callers go to status.guard.url.
                properties:
                  allowedHosts:
                    description: allowedHosts are the public names of the guard whose
                      own web pages may call it.
                    items:
                      description: ObjectName is the name of a Kubernetes object.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                  appProtocol:
                    description: appProtocol is that of the Service's port, for gateways
                      that look for one, such as agentgateway.dev/mcp.
                    maxLength: 128
                    pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                    type: string
                  audit:
                    description: audit has the guard log what it would refuse, and
                      refuse nothing. An enforced MCPPolicy overrules it.
                    type: boolean
                  callerHeader:
                    description: callerHeader names the header in which your gateway
                      says who is calling. The call log has its value.
                    maxLength: 128
                    pattern: ^[A-Za-z0-9][-A-Za-z0-9_]*$
                    type: string
                    x-kubernetes-validations:
                    - message: must not be a header that holds a credential, a session
                        or an argument, since its value is logged
                      rule: '!(self.lowerAscii() in [''authorization'', ''proxy-authorization'',
                        ''cookie'']) && !self.lowerAscii().startsWith(''mcp-'')'
                  callers:
                    description: |-
                      callers are the NetworkPolicy peers that may call the guard. If they are set, only the guard and the operator
                      reach the server's pods, on any port.
                    items:
                      description: |-
                        NetworkPolicyPeer describes a peer to allow traffic to/from. Only certain combinations of
                        fields are allowed
                      properties:
                        ipBlock:
                          description: |-
                            ipBlock defines policy on a particular IPBlock. If this field is set then
                            neither of the other fields can be.
                          properties:
                            cidr:
                              description: |-
                                cidr is a string representing the IPBlock
                                Valid examples are "192.168.1.0/24" or "2001:db8::/64"
                              type: string
                            except:
                              description: |-
                                except is a slice of CIDRs that should not be included within an IPBlock
                                Valid examples are "192.168.1.0/24" or "2001:db8::/64"
                                Except values will be rejected if they are outside the cidr range
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - cidr
                          type: object
                        namespaceSelector:
                          description: |-
                            namespaceSelector selects namespaces using cluster-scoped labels. This field follows
                            standard label selector semantics; if present but empty, it selects all namespaces.

                            If podSelector is also set, then the NetworkPolicyPeer as a whole selects
                            the pods matching podSelector in the namespaces selected by namespaceSelector.
                            Otherwise it selects all pods in the namespaces selected by namespaceSelector.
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
                        podSelector:
                          description: |-
                            podSelector is a label selector which selects pods. This field follows standard label
                            selector semantics; if present but empty, it selects all pods.

                            If namespaceSelector is also set, then the NetworkPolicyPeer as a whole selects
                            the pods matching podSelector in the Namespaces selected by NamespaceSelector.
                            Otherwise it selects the pods matching podSelector in the policy's own namespace.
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
                      type: object
                      x-kubernetes-validations:
                      - message: set either ipBlock, or podSelector, namespaceSelector
                          or both
                        rule: has(self.ipBlock) != (has(self.podSelector) || has(self.namespaceSelector))
                    maxItems: 32
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                  mode:
                    default: Managed
                    description: mode is Managed if the operator runs the guard, and
                      External if you run it, as a sidecar or from its chart.
                    enum:
                    - Managed
                    - External
                    type: string
                  oauthPaths:
                    description: |-
                      oauthPaths are the paths that also take the forms and JSON of OAuth.
                      The default is /authorize, /register, /token and /revoke.
                    items:
                      maxLength: 256
                      pattern: ^/[-A-Za-z0-9._~/%:@+=]*$
                      type: string
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                  preserveHost:
                    description: preserveHost sends each caller's Host header to the
                      server, in place of the host of spec.url.
                    type: boolean
                  replicas:
                    description: replicas is the number of guard pods. The default
                      is 2.
                    format: int32
                    maximum: 20
                    minimum: 1
                    type: integer
                  requireHeaders:
                    description: requireHeaders asks callers on older protocols, too,
                      for the headers that a tool declares.
                    type: boolean
                  sessionAffinity:
                    description: |-
                      sessionAffinity is that of the guard's Service. The default, ClientIP, keeps a caller on one guard pod.
                      None spreads the load better, and is safe for a server that has one pod or no sessions.
                    enum:
                    - ClientIP
                    - None
                    type: string
                type: object
                x-kubernetes-validations:
                - message: the mode External takes no other field; set the mode to
                    Managed, or set them on the guard that you run
                  rule: '!has(self.mode) || self.mode != ''External'' || !(has(self.replicas)
                    || has(self.audit) || has(self.callers) || has(self.preserveHost)
                    || has(self.allowedHosts) || has(self.requireHeaders) || has(self.oauthPaths)
                    || has(self.sessionAffinity) || has(self.appProtocol) || has(self.callerHeader))'
              hiddenTools:
                description: |-
                  hiddenTools names tools that the server has but does not list for the credentials in spec.auth.
                  They are probed, and never admitted.
                properties:
                  declared:
                    description: declared lists hidden tools with their schemas.
                    items:
                      description: DeclaredTool is a tool that the server does not
                        list.
                      properties:
                        inputSchema:
                          description: inputSchema is the tool's schema, with its
                            x-mcp-header annotations. The limits of a listed tool
                            apply.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        name:
                          description: name is the tool's name.
                          maxLength: 256
                          minLength: 1
                          type: string
                      required:
                      - inputSchema
                      - name
                      type: object
                    maxItems: 100
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  referenceAuth:
                    description: |-
                      referenceAuth holds credentials that see more tools than spec.auth. They are used only for tools/list.
                      A tool is hidden if the server lists it for referenceAuth but not for spec.auth.
                    properties:
                      bearerToken:
                        description: 'bearerToken is a Secret key, sent as "Authorization:
                          Bearer".'
                        properties:
                          key:
                            description: key is the key in its data.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                          name:
                            description: name is the object's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      headers:
                        description: headers are sent with every request to the server.
                        items:
                          description: SecretHeader is a header whose value is in
                            a Secret.
                          properties:
                            name:
                              description: name is the header's name.
                              maxLength: 128
                              pattern: ^[-A-Za-z0-9_.]+$
                              type: string
                              x-kubernetes-validations:
                              - message: this header belongs to HTTP or MCP and cannot
                                  be set
                                rule: '!self.lowerAscii().matches(''^(mcp-.*|content-.*|accept|accept-encoding|host|connection|transfer-encoding|upgrade|te|trailer|user-agent)$'')'
                            valueFrom:
                              description: valueFrom is the Secret key that holds
                                the value.
                              properties:
                                key:
                                  description: key is the key in its data.
                                  maxLength: 253
                                  pattern: ^[-._a-zA-Z0-9]+$
                                  type: string
                                name:
                                  description: name is the object's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - name
                          - valueFrom
                          type: object
                        maxItems: 16
                        type: array
                        x-kubernetes-list-type: atomic
                        x-kubernetes-validations:
                        - message: two headers have the same name
                          rule: self.all(a, self.exists_one(b, a.name.lowerAscii()
                            == b.name.lowerAscii()))
                      oauth2:
                        description: oauth2 gets access tokens with the client credentials
                          grant.
                        properties:
                          audience:
                            description: audience is sent as the audience parameter.
                            maxLength: 2048
                            type: string
                          clientID:
                            description: clientID identifies the client.
                            maxLength: 512
                            minLength: 1
                            type: string
                          clientSecret:
                            description: clientSecret is the Secret key that holds
                              the client secret.
                            properties:
                              key:
                                description: key is the key in its data.
                                maxLength: 253
                                pattern: ^[-._a-zA-Z0-9]+$
                                type: string
                              name:
                                description: name is the object's name.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                type: string
                            required:
                            - key
                            - name
                            type: object
                          resource:
                            description: |-
                              resource is sent as the resource parameter of RFC 8707. It is usually the server's URL.
                              Leave it out for Entra ID, which refuses a resource that it does not know.
                            maxLength: 2048
                            type: string
                          scopes:
                            description: scopes are the scopes to ask for.
                            items:
                              description: Scope is an OAuth scope.
                              maxLength: 256
                              pattern: ^[!#-\[\]-~]+$
                              type: string
                            maxItems: 32
                            type: array
                            x-kubernetes-list-type: atomic
                          tokenURL:
                            description: |-
                              tokenURL is the token endpoint. The annotation mcpadmit.dev/allowed-origins
                              on the Secret with the client secret must list both this origin and the server's.
                            maxLength: 2048
                            type: string
                            x-kubernetes-validations:
                            - message: must be an http:// or https:// URL with a host
                              rule: isURL(self) && url(self).getScheme() in ['http',
                                'https'] && url(self).getHostname().size() > 0
                            - message: must not hold a user or password; put credentials
                                in a Secret
                              rule: '!self.matches(''^[^/]*//[^/?#]*@'')'
                        required:
                        - clientID
                        - clientSecret
                        - tokenURL
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: set bearerToken or oauth2, not both
                      rule: '!(has(self.bearerToken) && has(self.oauth2))'
                    - message: an Authorization header cannot be combined with bearerToken
                        or oauth2
                      rule: '!(has(self.bearerToken) || has(self.oauth2)) || !has(self.headers)
                        || self.headers.all(h, h.name.lowerAscii() != ''authorization'')'
                type: object
              interval:
                default: 5m
                description: interval is the time between listings, from 5s to 24h.
                  Each wait is shortened by up to a tenth, at random.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 5s to 24h, such as 5m
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,4}$')
                    && duration(self) >= duration('5s') && duration(self) <= duration('24h')
              probes:
                default: {}
                description: probes configures the calls that test header enforcement.
                properties:
                  enabled:
                    default: true
                    description: |-
                      enabled turns probes on. If it is false, no tools/call is sent,
                      and the rule HeaderUnverified fires for every tool that declares a header.
                    type: boolean
                  interval:
                    default: 6h
                    description: interval is how often an unchanged tool is probed
                      again, from 5s to 720h.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 5s to 720h, such as 6h
                      rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,4}$')
                        && duration(self) >= duration('5s') && duration(self) <= duration('720h')
                type: object
              rules:
                description: 'rules overrides the actions of rules: Exclude, Warn
                  or Ignore. The last entry that matches wins.'
                items:
                  description: RuleOverride sets the action of one rule.
                  properties:
                    action:
                      description: action is what a finding of the rule does to its
                        tool.
                      enum:
                      - Exclude
                      - Warn
                      - Ignore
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
                    tools:
                      description: tools limits the override to these names. Without
                        it, it applies to all.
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
                  required:
                  - action
                  - name
                  type: object
                maxItems: 128
                type: array
                x-kubernetes-list-type: atomic
              staleAfter:
                description: |-
                  staleAfter empties the catalog once checks have failed for this long, from 1s to 8760h.
                  Without it, the last catalog stays through an outage of any length.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1s to 8760h, such as 24h
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,4}$')
                    && duration(self) >= duration('1s') && duration(self) <= duration('8760h')
              suspend:
                description: |-
                  suspend stops all requests to the server, and staleAfter no longer applies. The operator still
                  undoes edits to the catalog, and still removes the tools that a stricter spec excludes.
                type: boolean
              timeout:
                default: 30s
                description: timeout is the time limit for listing all tools, from
                  1s to 5m.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1s to 5m, such as 30s
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h)){1,4}$')
                    && duration(self) >= duration('1s') && duration(self) <= duration('5m')
              tls:
                description: tls configures https connections.
                properties:
                  caBundle:
                    description: |-
                      caBundle holds the PEM certificates of the CAs to trust for the server, in place of the
                      system's CAs. For an OAuth token endpoint, both are trusted.
                    properties:
                      configMap:
                        description: configMap is a ConfigMap key.
                        properties:
                          key:
                            description: key is the key in its data.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                          name:
                            description: name is the object's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      secret:
                        description: secret is a Secret key.
                        properties:
                          key:
                            description: key is the key in its data.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                          name:
                            description: name is the object's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                        required:
                        - key
                        - name
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: set exactly one of configMap and secret
                      rule: has(self.configMap) != has(self.secret)
                  clientCertificate:
                    description: clientCertificate is a Secret with the keys tls.crt
                      and tls.key.
                    properties:
                      name:
                        description: name is the Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - name
                    type: object
                  serverName:
                    description: serverName is the name to ask for and to expect in
                      the certificate, in place of the URL's host.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                type: object
              tools:
                default: {}
                description: tools selects tools by name.
                properties:
                  exclude:
                    description: exclude lists the names that are never admitted.
                    items:
                      description: 'Pattern matches whole tool names: * stands for
                        any text, and ? for one character.'
                      maxLength: 256
                      minLength: 1
                      type: string
                    maxItems: 1024
                    type: array
                    x-kubernetes-list-type: atomic
                  include:
                    default:
                    - '*'
                    description: include lists the names that may be admitted.
                    items:
                      description: 'Pattern matches whole tool names: * stands for
                        any text, and ? for one character.'
                      maxLength: 256
                      minLength: 1
                      type: string
                    maxItems: 1024
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              url:
                description: url is the server's MCP endpoint, such as http://orders.shop.svc:8080/mcp.
                maxLength: 2048
                type: string
                x-kubernetes-validations:
                - message: must be an http:// or https:// URL with a host
                  rule: isURL(self) && url(self).getScheme() in ['http', 'https']
                    && url(self).getHostname().size() > 0
                - message: must not hold a user or password; put credentials in a
                    Secret
                  rule: '!self.matches(''^[^/]*//[^/?#]*@'')'
              verify:
                description: verify lists the gateways whose tools are compared with
                  the catalog, for the condition GatewayVerified.
                items:
                  description: Verification is a gateway that the operator lists,
                    to see that it follows the catalog. It gets no tools/call.
                  properties:
                    auth:
                      description: auth holds the credentials for listing the gateway's
                        tools. Use ones that see every tool.
                      properties:
                        bearerToken:
                          description: 'bearerToken is a Secret key, sent as "Authorization:
                            Bearer".'
                          properties:
                            key:
                              description: key is the key in its data.
                              maxLength: 253
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                            name:
                              description: name is the object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        headers:
                          description: headers are sent with every request to the
                            server.
                          items:
                            description: SecretHeader is a header whose value is in
                              a Secret.
                            properties:
                              name:
                                description: name is the header's name.
                                maxLength: 128
                                pattern: ^[-A-Za-z0-9_.]+$
                                type: string
                                x-kubernetes-validations:
                                - message: this header belongs to HTTP or MCP and
                                    cannot be set
                                  rule: '!self.lowerAscii().matches(''^(mcp-.*|content-.*|accept|accept-encoding|host|connection|transfer-encoding|upgrade|te|trailer|user-agent)$'')'
                              valueFrom:
                                description: valueFrom is the Secret key that holds
                                  the value.
                                properties:
                                  key:
                                    description: key is the key in its data.
                                    maxLength: 253
                                    pattern: ^[-._a-zA-Z0-9]+$
                                    type: string
                                  name:
                                    description: name is the object's name.
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                            required:
                            - name
                            - valueFrom
                            type: object
                          maxItems: 16
                          type: array
                          x-kubernetes-list-type: atomic
                          x-kubernetes-validations:
                          - message: two headers have the same name
                            rule: self.all(a, self.exists_one(b, a.name.lowerAscii()
                              == b.name.lowerAscii()))
                        oauth2:
                          description: oauth2 gets access tokens with the client credentials
                            grant.
                          properties:
                            audience:
                              description: audience is sent as the audience parameter.
                              maxLength: 2048
                              type: string
                            clientID:
                              description: clientID identifies the client.
                              maxLength: 512
                              minLength: 1
                              type: string
                            clientSecret:
                              description: clientSecret is the Secret key that holds
                                the client secret.
                              properties:
                                key:
                                  description: key is the key in its data.
                                  maxLength: 253
                                  pattern: ^[-._a-zA-Z0-9]+$
                                  type: string
                                name:
                                  description: name is the object's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            resource:
                              description: |-
                                resource is sent as the resource parameter of RFC 8707. It is usually the server's URL.
                                Leave it out for Entra ID, which refuses a resource that it does not know.
                              maxLength: 2048
                              type: string
                            scopes:
                              description: scopes are the scopes to ask for.
                              items:
                                description: Scope is an OAuth scope.
                                maxLength: 256
                                pattern: ^[!#-\[\]-~]+$
                                type: string
                              maxItems: 32
                              type: array
                              x-kubernetes-list-type: atomic
                            tokenURL:
                              description: |-
                                tokenURL is the token endpoint. The annotation mcpadmit.dev/allowed-origins
                                on the Secret with the client secret must list both this origin and the server's.
                              maxLength: 2048
                              type: string
                              x-kubernetes-validations:
                              - message: must be an http:// or https:// URL with a
                                  host
                                rule: isURL(self) && url(self).getScheme() in ['http',
                                  'https'] && url(self).getHostname().size() > 0
                              - message: must not hold a user or password; put credentials
                                  in a Secret
                                rule: '!self.matches(''^[^/]*//[^/?#]*@'')'
                          required:
                          - clientID
                          - clientSecret
                          - tokenURL
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: set bearerToken or oauth2, not both
                        rule: '!(has(self.bearerToken) && has(self.oauth2))'
                      - message: an Authorization header cannot be combined with bearerToken
                          or oauth2
                        rule: '!(has(self.bearerToken) || has(self.oauth2)) || !has(self.headers)
                          || self.headers.all(h, h.name.lowerAscii() != ''authorization'')'
                    tls:
                      description: tls configures https connections to the gateway.
                      properties:
                        caBundle:
                          description: |-
                            caBundle holds the PEM certificates of the CAs to trust for the server, in place of the
                            system's CAs. For an OAuth token endpoint, both are trusted.
                          properties:
                            configMap:
                              description: configMap is a ConfigMap key.
                              properties:
                                key:
                                  description: key is the key in its data.
                                  maxLength: 253
                                  pattern: ^[-._a-zA-Z0-9]+$
                                  type: string
                                name:
                                  description: name is the object's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            secret:
                              description: secret is a Secret key.
                              properties:
                                key:
                                  description: key is the key in its data.
                                  maxLength: 253
                                  pattern: ^[-._a-zA-Z0-9]+$
                                  type: string
                                name:
                                  description: name is the object's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of configMap and secret
                            rule: has(self.configMap) != has(self.secret)
                        clientCertificate:
                          description: clientCertificate is a Secret with the keys
                            tls.crt and tls.key.
                          properties:
                            name:
                              description: name is the Secret's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                          required:
                          - name
                          type: object
                        serverName:
                          description: serverName is the name to ask for and to expect
                            in the certificate, in place of the URL's host.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                      type: object
                    toolPrefix:
                      description: toolPrefix is what the gateway puts before the
                        names of this backend's tools, such as orders_.
                      maxLength: 128
                      type: string
                    url:
                      description: url is the gateway's MCP endpoint. The same addresses
                        are allowed as for the backend.
                      maxLength: 2048
                      type: string
                      x-kubernetes-validations:
                      - message: must be an http:// or https:// URL with a host
                        rule: isURL(self) && url(self).getScheme() in ['http', 'https']
                          && url(self).getHostname().size() > 0
                      - message: must not hold a user or password; put credentials
                          in a Secret
                        rule: '!self.matches(''^[^/]*//[^/?#]*@'')'
                  required:
                  - url
                  type: object
                maxItems: 4
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: two entries have the same url
                  rule: self.all(a, self.exists_one(b, a.url == b.url))
            required:
            - url
            type: object
            x-kubernetes-validations:
            - message: only a guard enforces spec.calls; set spec.guard, with the
                mode External if you run the guard yourself
              rule: '!has(self.calls) || size(self.calls) == 0 || has(self.guard)'
          status:
            default:
              conditions:
              - lastTransitionTime: "1970-01-01T00:00:00Z"
                message: Waiting for the first check.
                reason: Pending
                status: Unknown
                type: Ready
            description: status is what the last check found.
            properties:
              catalog:
                description: |-
                  catalog has the name and digest of the published catalog, by which the operator detects edits to it.
                  It is absent while a catalog that was restored from a backup awaits its first check.
                properties:
                  digest:
                    description: digest covers the ConfigMap's whole payload. One
                      that does not match is not trusted.
                    maxLength: 71
                    pattern: ^sha256:[0-9a-f]{64}$
                    type: string
                  name:
                    description: name is the ConfigMap's name.
                    maxLength: 253
                    type: string
                  nextDigest:
                    description: nextDigest is set while the ConfigMap is being replaced,
                      so that a crash at that moment loses nothing.
                    maxLength: 71
                    pattern: ^sha256:[0-9a-f]{64}$
                    type: string
                required:
                - digest
                - name
                type: object
              conditions:
                description: |-
                  conditions are Ready, Reachable, ToolsValid, HeadersEnforced, HiddenToolsGuarded, ReplicasAgree
                  and, where they apply, GuardReady, Exported, GatewayVerified, Reconciling and Stalled.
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
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              content:
                description: content counts the instructions, prompts, templates,
                  views and skills, if the server has any.
                properties:
                  admitted:
                    description: admitted counts the tools that every reader of the
                      catalog may serve.
                    format: int32
                    type: integer
                  excluded:
                    description: excluded counts the others, held tools among them.
                    format: int32
                    type: integer
                  guarded:
                    description: guarded counts the tools that only the guard serves.
                    format: int32
                    type: integer
                  held:
                    description: held counts the excluded tools that only await approval.
                    format: int32
                    type: integer
                  listed:
                    description: listed is the sum of admitted, guarded and excluded.
                    format: int32
                    type: integer
                  pinned:
                    description: pinned counts the guarded tools that are served with
                      their approved definition, while a new one awaits approval.
                    format: int32
                    type: integer
                  warned:
                    description: warned counts the admitted tools that have a warning.
                    format: int32
                    type: integer
                required:
                - admitted
                - excluded
                - listed
                - warned
                type: object
              excludedContent:
                description: excludedContent is the same for content.
                items:
                  description: ToolFinding is one rule that fired.
                  properties:
                    digest:
                      description: digest identifies the tool's definition.
                      maxLength: 71
                      pattern: ^sha256:[0-9a-f]{64}$
                      type: string
                    fix:
                      description: fix says what to change. The message ends with
                        the same words.
                      maxLength: 320
                      type: string
                    message:
                      description: message gives the problem and its fix.
                      maxLength: 512
                      type: string
                    name:
                      description: name is the tool's name, with invisible characters
                        spelled out.
                      maxLength: 256
                      type: string
                    pointer:
                      description: pointer is the place, as a JSON Pointer into the
                        tool.
                      maxLength: 512
                      type: string
                    policy:
                      description: policy is the MCPPolicy that the finding comes
                        from, if any.
                      maxLength: 63
                      type: string
                    reason:
                      description: reason is the rule.
                      maxLength: 64
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              excludedTools:
                description: |-
                  excludedTools gives the main reason for each exclusion, the tools with a fault first.
                  It has at most 100 entries; kubectl mcpadmit why shows all.
                items:
                  description: ToolFinding is one rule that fired.
                  properties:
                    digest:
                      description: digest identifies the tool's definition.
                      maxLength: 71
                      pattern: ^sha256:[0-9a-f]{64}$
                      type: string
                    fix:
                      description: fix says what to change. The message ends with
                        the same words.
                      maxLength: 320
                      type: string
                    message:
                      description: message gives the problem and its fix.
                      maxLength: 512
                      type: string
                    name:
                      description: name is the tool's name, with invisible characters
                        spelled out.
                      maxLength: 256
                      type: string
                    pointer:
                      description: pointer is the place, as a JSON Pointer into the
                        tool.
                      maxLength: 512
                      type: string
                    policy:
                      description: policy is the MCPPolicy that the finding comes
                        from, if any.
                      maxLength: 63
                      type: string
                    reason:
                      description: reason is the rule.
                      maxLength: 64
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              firstSuccessTime:
                description: firstSuccessTime is when the first check finished. It
                  starts again if the catalog can no longer be trusted.
                format: date-time
                type: string
              gateways:
                description: gateways gives the state of each exported object.
                items:
                  description: GatewayStatus is the state of one exported object.
                  properties:
                    deletionPolicy:
                      description: deletionPolicy is kept here so that it still applies
                        once the entry has left the spec.
                      enum:
                      - Retain
                      - Delete
                      type: string
                    kind:
                      description: kind is the object's kind.
                      maxLength: 63
                      type: string
                    message:
                      description: message gives details and the next step.
                      maxLength: 512
                      type: string
                    name:
                      description: name is the object's name.
                      maxLength: 253
                      type: string
                    namespace:
                      description: namespace is the object's namespace.
                      maxLength: 63
                      type: string
                    reason:
                      description: reason is Exported if the object allows exactly
                        the admitted tools. Otherwise it names the problem.
                      maxLength: 64
                      type: string
                    written:
                      description: written is true once the object has been written
                        for this backend.
                      type: boolean
                  required:
                  - deletionPolicy
                  - kind
                  - name
                  - namespace
                  - reason
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              guard:
                description: guard describes the guard that the operator runs.
                properties:
                  upstream:
                    description: upstream is where the guard forwards to. It follows
                      the spec once the server has been listed under that spec.
                    properties:
                      podSelector:
                        additionalProperties:
                          type: string
                        description: podSelector selects the server's pods, if the
                          URL names a Service with a selector in this namespace.
                        maxProperties: 256
                        type: object
                      tls:
                        description: tls is copied from spec.tls.
                        properties:
                          caBundle:
                            description: |-
                              caBundle holds the PEM certificates of the CAs to trust for the server, in place of the
                              system's CAs. For an OAuth token endpoint, both are trusted.
                            properties:
                              configMap:
                                description: configMap is a ConfigMap key.
                                properties:
                                  key:
                                    description: key is the key in its data.
                                    maxLength: 253
                                    pattern: ^[-._a-zA-Z0-9]+$
                                    type: string
                                  name:
                                    description: name is the object's name.
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                              secret:
                                description: secret is a Secret key.
                                properties:
                                  key:
                                    description: key is the key in its data.
                                    maxLength: 253
                                    pattern: ^[-._a-zA-Z0-9]+$
                                    type: string
                                  name:
                                    description: name is the object's name.
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                            type: object
                            x-kubernetes-validations:
                            - message: set exactly one of configMap and secret
                              rule: has(self.configMap) != has(self.secret)
                          clientCertificate:
                            description: clientCertificate is a Secret with the keys
                              tls.crt and tls.key.
                            properties:
                              name:
                                description: name is the Secret's name.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                type: string
                            required:
                            - name
                            type: object
                          serverName:
                            description: serverName is the name to ask for and to
                              expect in the certificate, in place of the URL's host.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                        type: object
                      url:
                        description: url is copied from spec.url.
                        maxLength: 2048
                        type: string
                    required:
                    - url
                    type: object
                  url:
                    description: url is where callers go.
                    maxLength: 2304
                    type: string
                type: object
              guardedTools:
                description: guardedTools gives the main reason why each of at most
                  100 tools is safe only behind the guard.
                items:
                  description: ToolFinding is one rule that fired.
                  properties:
                    digest:
                      description: digest identifies the tool's definition.
                      maxLength: 71
                      pattern: ^sha256:[0-9a-f]{64}$
                      type: string
                    fix:
                      description: fix says what to change. The message ends with
                        the same words.
                      maxLength: 320
                      type: string
                    message:
                      description: message gives the problem and its fix.
                      maxLength: 512
                      type: string
                    name:
                      description: name is the tool's name, with invisible characters
                        spelled out.
                      maxLength: 256
                      type: string
                    pointer:
                      description: pointer is the place, as a JSON Pointer into the
                        tool.
                      maxLength: 512
                      type: string
                    policy:
                      description: policy is the MCPPolicy that the finding comes
                        from, if any.
                      maxLength: 63
                      type: string
                    reason:
                      description: reason is the rule.
                      maxLength: 64
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              hiddenTools:
                description: hiddenTools are the known hidden tools that declare headers,
                  the unguarded first.
                items:
                  description: HiddenToolStatus is the verdict on a hidden tool.
                  properties:
                    enforcement:
                      description: enforcement says whether the server checks the
                        tool's headers on calls with the credentials in spec.auth.
                      enum:
                      - Enforced
                      - NotEnforced
                      - Unverified
                      type: string
                    fix:
                      description: fix says what to change. The message ends with
                        the same words.
                      maxLength: 320
                      type: string
                    message:
                      description: message gives the problem and its fix.
                      maxLength: 512
                      type: string
                    name:
                      description: name is the tool's name.
                      maxLength: 256
                      type: string
                    reason:
                      description: reason is the rule that fired, unless the tool
                        is enforced.
                      maxLength: 64
                      type: string
                  required:
                  - enforcement
                  - name
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              lastHandledRequestedAt:
                description: lastHandledRequestedAt is the last value of the annotation
                  mcpadmit.dev/requested-at that a check has handled.
                maxLength: 256
                type: string
              lastProbeTime:
                description: lastProbeTime is when a probe last reached a verdict.
                format: date-time
                type: string
              lastSuccessTime:
                description: lastSuccessTime is when a listing last succeeded. To
                  save writes, it can be up to 30 minutes behind.
                format: date-time
                type: string
              observedGeneration:
                default: -1
                description: observedGeneration is the generation that this status
                  describes, or -1 before the first.
                format: int64
                type: integer
              policies:
                description: policies are the MCPPolicies that govern the backend.
                items:
                  description: AppliedPolicy is an MCPPolicy that governs a backend.
                  properties:
                    excludedContent:
                      description: excludedContent is the same for content.
                      format: int32
                      type: integer
                    excludedTools:
                      description: excludedTools counts the backend's tools that the
                        policy excludes, or in Audit mode would exclude.
                      format: int32
                      type: integer
                    mode:
                      description: mode is the policy's mode.
                      enum:
                      - Enforce
                      - Audit
                      type: string
                    name:
                      description: name is the policy's name.
                      maxLength: 63
                      type: string
                    requiresApproval:
                      description: requiresApproval is true if the policy asks for
                        approval, whatever spec.approval.required says.
                      type: boolean
                  required:
                  - mode
                  - name
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              probe:
                description: probe is the operator's record of what it has probed,
                  so that a restart repeats nothing.
                properties:
                  failingSince:
                    description: failingSince is set while the round makes no progress.
                    format: date-time
                    type: string
                  halt:
                    description: |-
                      halt is set if a probe returned a result from a real tool, which may have run.
                      No tool is probed until the annotation mcpadmit.dev/requested-at has a new value.
                    properties:
                      generation:
                        description: generation is the backend's metadata.generation
                          when probing stopped.
                        format: int64
                        type: integer
                      name:
                        description: name is the tool that may have run.
                        maxLength: 256
                        type: string
                      revision:
                        description: revision names the revision of the pod that gave
                          the result. It is empty for a URL.
                        maxLength: 272
                        type: string
                    required:
                    - generation
                    - name
                    type: object
                  quarantined:
                    description: |-
                      quarantined lists the tools whose probes got an unexpected reply twice, so that they may have run.
                      They are not probed until the annotation mcpadmit.dev/requested-at has a new value.
                    items:
                      description: SuspectTool is a tool that a probe may have run.
                      properties:
                        name:
                          description: name is the tool's name.
                          maxLength: 256
                          type: string
                        reply:
                          description: reply describes the unexpected reply.
                          maxLength: 256
                          type: string
                        revision:
                          description: revision names the revision of the pod that
                            gave the reply. It is empty for a URL.
                          maxLength: 272
                          type: string
                        since:
                          description: since is when the reply came.
                          format: date-time
                          type: string
                        trait:
                          description: |-
                            trait names the probe, if it was one whose result applies to all tools: OrphanHeader,
                            RepeatedHeader or UnsafeInteger.
                          maxLength: 32
                          type: string
                      required:
                      - name
                      - reply
                      - since
                      type: object
                    maxItems: 100
                    type: array
                    x-kubernetes-list-type: atomic
                  repeatTimes:
                    description: repeatTimes are when the round is repeated, to confirm
                      a change.
                    items:
                      format: date-time
                      type: string
                    maxItems: 2
                    type: array
                    x-kubernetes-list-type: atomic
                  request:
                    description: request is a hash of the last value of the annotation
                      mcpadmit.dev/requested-at that the probes have handled.
                    maxLength: 64
                    type: string
                  resting:
                    description: |-
                      resting lists the tools whose probe got one unexpected reply, which may mean that the tool ran.
                      Each is tried once more.
                    items:
                      description: SuspectTool is a tool that a probe may have run.
                      properties:
                        name:
                          description: name is the tool's name.
                          maxLength: 256
                          type: string
                        reply:
                          description: reply describes the unexpected reply.
                          maxLength: 256
                          type: string
                        revision:
                          description: revision names the revision of the pod that
                            gave the reply. It is empty for a URL.
                          maxLength: 272
                          type: string
                        since:
                          description: since is when the reply came.
                          format: date-time
                          type: string
                        trait:
                          description: |-
                            trait names the probe, if it was one whose result applies to all tools: OrphanHeader,
                            RepeatedHeader or UnsafeInteger.
                          maxLength: 32
                          type: string
                      required:
                      - name
                      - reply
                      - since
                      type: object
                    maxItems: 100
                    type: array
                    x-kubernetes-list-type: atomic
                  revision:
                    description: revision names the revision of pods that this record
                      is about. It is empty for a URL.
                    maxLength: 272
                    type: string
                  roundOpen:
                    description: roundOpen is true until that round has finished.
                      A restart of the manager starts an open round again.
                    type: boolean
                  roundStartTime:
                    description: roundStartTime is when the last round began. A round
                      probes every tool that declares a header.
                    format: date-time
                    type: string
                  subject:
                    description: |-
                      subject is a hash of the URL, the server's identity, the pods' revision and the versions of the Secrets.
                      When it changes, all tools are probed again.
                    maxLength: 64
                    type: string
                type: object
              protocolVersion:
                description: protocolVersion is the MCP version of the last listing.
                maxLength: 32
                type: string
              recentChanges:
                description: recentChanges are the last changes to tools, content
                  and their verdicts, the newest first.
                items:
                  description: ToolChange is one change to a tool or its verdict.
                  properties:
                    change:
                      description: change is what happened. Removed means that the
                        tool vanished from the listing.
                      enum:
                      - Added
                      - Changed
                      - Excluded
                      - Guarded
                      - Readmitted
                      - Removed
                      type: string
                    classes:
                      description: classes names those of a changed definition, such
                        as "Breaking, Text", if the old one was at hand.
                      maxLength: 64
                      type: string
                    digest:
                      description: digest identifies the tool's definition.
                      maxLength: 71
                      pattern: ^sha256:[0-9a-f]{64}$
                      type: string
                    name:
                      description: name is the tool's name.
                      maxLength: 256
                      type: string
                    reason:
                      description: reason is the rule, for a tool that is excluded
                        or guarded.
                      maxLength: 64
                      type: string
                    time:
                      description: time is when the change was seen.
                      format: date-time
                      type: string
                  required:
                  - change
                  - name
                  - time
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-list-type: atomic
              replicas:
                description: replicas describes the pods behind a Service. For any
                  other URL, it is set only if replicas list different tools.
                properties:
                  checkedBy:
                    description: checkedBy is Pods if each pod is reached at its own
                      address, and otherwise URL.
                    enum:
                    - Pods
                    - URL
                    type: string
                  gated:
                    description: gated counts the pods that the readiness gate holds
                      back.
                    format: int32
                    type: integer
                  gatedTools:
                    description: |-
                      gatedTools lists the admitted tools that would be excluded if a gated pod got traffic, those with
                      a fault first. It then lists the pod's new tools that await approval.
                    items:
                      description: GatedTool is a tool as a gated pod serves it, with
                        the rule that would exclude it.
                      properties:
                        digest:
                          description: digest identifies the tool's definition.
                          maxLength: 71
                          pattern: ^sha256:[0-9a-f]{64}$
                          type: string
                        fix:
                          description: fix says what to change. The message ends with
                            the same words.
                          maxLength: 320
                          type: string
                        message:
                          description: message gives the problem and its fix.
                          maxLength: 512
                          type: string
                        name:
                          description: name is the tool's name, with invisible characters
                            spelled out.
                          maxLength: 256
                          type: string
                        pod:
                          description: pod is one of the pods that serve this definition.
                          maxLength: 253
                          type: string
                        pointer:
                          description: pointer is the place, as a JSON Pointer into
                            the tool.
                          maxLength: 512
                          type: string
                        policy:
                          description: policy is the MCPPolicy that the finding comes
                            from, if any.
                          maxLength: 63
                          type: string
                        reason:
                          description: reason is the rule.
                          maxLength: 64
                          type: string
                      required:
                      - message
                      - pod
                      - reason
                      type: object
                    maxItems: 100
                    type: array
                    x-kubernetes-list-type: atomic
                  listed:
                    description: listed counts the ready pods that answered their
                      last listing.
                    format: int32
                    type: integer
                  lists:
                    description: lists counts the different lists of tools that the
                      replicas serve.
                    format: int32
                    type: integer
                  ready:
                    description: ready counts the pods that get traffic.
                    format: int32
                    type: integer
                  revisions:
                    description: revisions groups the pods by controller revision
                      and image IDs, the oldest first.
                    items:
                      description: RevisionStatus is a set of pods with the same controller
                        revision and image IDs.
                      properties:
                        gated:
                          description: gated counts its pods that the readiness gate
                            holds back.
                          format: int32
                          type: integer
                        message:
                          description: message says why they are held back.
                          maxLength: 1024
                          type: string
                        name:
                          description: name is the name of the pods' controller, followed
                            by a hash of its revision and their image IDs.
                          maxLength: 272
                          type: string
                        pod:
                          description: pod is the oldest of the pods.
                          maxLength: 253
                          type: string
                        probed:
                          description: probed is true once a round of probes has been
                            completed on a revision that gets traffic.
                          type: boolean
                        probedPod:
                          description: probedPod is the pod that was probed last.
                            The pods take turns.
                          maxLength: 253
                          type: string
                        ready:
                          description: ready counts its pods that get traffic.
                          format: int32
                          type: integer
                      required:
                      - name
                      - pod
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - checkedBy
                type: object
              server:
                description: server is what the server calls itself.
                properties:
                  name:
                    description: name is the server's name.
                    maxLength: 128
                    type: string
                  version:
                    description: version is the server's version.
                    maxLength: 128
                    type: string
                type: object
              tools:
                description: tools counts the tools of the last listing.
                properties:
                  admitted:
                    description: admitted counts the tools that every reader of the
                      catalog may serve.
                    format: int32
                    type: integer
                  excluded:
                    description: excluded counts the others, held tools among them.
                    format: int32
                    type: integer
                  guarded:
                    description: guarded counts the tools that only the guard serves.
                    format: int32
                    type: integer
                  held:
                    description: held counts the excluded tools that only await approval.
                    format: int32
                    type: integer
                  listed:
                    description: listed is the sum of admitted, guarded and excluded.
                    format: int32
                    type: integer
                  pinned:
                    description: pinned counts the guarded tools that are served with
                      their approved definition, while a new one awaits approval.
                    format: int32
                    type: integer
                  warned:
                    description: warned counts the admitted tools that have a warning.
                    format: int32
                    type: integer
                required:
                - admitted
                - excluded
                - listed
                - warned
                type: object
              verify:
                description: verify gives what each gateway of spec.verify serves.
                items:
                  description: VerificationStatus is what one gateway served when
                    it was last listed.
                  properties:
                    message:
                      description: message gives details and the next step.
                      maxLength: 1024
                      type: string
                    reason:
                      description: |-
                        reason is Verified if the gateway follows the catalog.
                        Otherwise it says how the gateway differs, or why that is unknown.
                      maxLength: 64
                      type: string
                    served:
                      description: served is absent unless the gateway's last listing
                        succeeded.
                      properties:
                        admitted:
                          description: admitted counts the admitted tools that the
                            gateway serves.
                          format: int32
                          type: integer
                        excluded:
                          description: excluded counts the excluded and hidden tools
                            that it serves.
                          format: int32
                          type: integer
                        excludedNames:
                          description: excludedNames names the first 100 of the excluded
                            and hidden tools that it serves.
                          items:
                            maxLength: 256
                            type: string
                          maxItems: 100
                          type: array
                          x-kubernetes-list-type: atomic
                        missing:
                          description: missing counts the admitted tools that it lacks.
                          format: int32
                          type: integer
                        missingNames:
                          description: missingNames names the first 100 of the admitted
                            tools that it lacks.
                          items:
                            maxLength: 256
                            type: string
                          maxItems: 100
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - admitted
                      - excluded
                      - missing
                      type: object
                    toolPrefix:
                      description: toolPrefix is copied from the entry in spec.verify.
                      maxLength: 128
                      type: string
                    url:
                      description: url is copied from the entry in spec.verify.
                      maxLength: 2048
                      type: string
                  required:
                  - message
                  - reason
                  - url
                  type: object
                maxItems: 4
                type: array
                x-kubernetes-list-type: atomic
              warnings:
                description: warnings are findings that exclude nothing. Those about
                  the whole backend come first, and have no name.
                items:
                  description: ToolFinding is one rule that fired.
                  properties:
                    digest:
                      description: digest identifies the tool's definition.
                      maxLength: 71
                      pattern: ^sha256:[0-9a-f]{64}$
                      type: string
                    fix:
                      description: fix says what to change. The message ends with
                        the same words.
                      maxLength: 320
                      type: string
                    message:
                      description: message gives the problem and its fix.
                      maxLength: 512
                      type: string
                    name:
                      description: name is the tool's name, with invisible characters
                        spelled out.
                      maxLength: 256
                      type: string
                    pointer:
                      description: pointer is the place, as a JSON Pointer into the
                        tool.
                      maxLength: 512
                      type: string
                    policy:
                      description: policy is the MCPPolicy that the finding comes
                        from, if any.
                      maxLength: 63
                      type: string
                    reason:
                      description: reason is the rule.
                      maxLength: 64
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name may have 245 characters at most, so that <name>-catalog
            is a valid name
          rule: self.metadata.name.size() <= 245
    served: true
    storage: true
    subresources:
      status: {}

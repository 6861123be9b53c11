# A Prometheus rule file. The chart puts in the release's job and metrics.prometheusRule.staleSeconds.
#
# Only the leader exports series about backends, and a new reason makes a new series. So those rules
# aggregate away the pod and the reason, and look back five minutes to bridge a change of leader.
groups:
  - name: mcpadmit
    rules:
      - alert: MCPAdmitDown
        expr: absent(up{job="mcpadmit"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No mcpadmit replica answers scrapes.
          description: Catalogs stay as they are while the operator is down. Check its pods, and that Prometheus may get /metrics.

      - alert: MCPAdmitNoLeader
        expr: count(up{job="mcpadmit"} == 1) unless count(leader_election_master_status{job="mcpadmit"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: mcpadmit is running, but no replica is the leader.
          description: No backend is checked. Look for errors about the Lease in the logs.

      - alert: MCPAdmitBackendNotReady
        expr: |-
          max by (backend_namespace, backend) (max_over_time(mcpadmit_backend_ready{job="mcpadmit"}[5m])) == 0
          unless on (backend_namespace, backend) max_over_time(mcpadmit_backend_suspended{job="mcpadmit"}[5m]) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.backend_namespace }}/{{ $labels.backend }} is not ready."
          description: "Run: kubectl describe mcpbe {{ $labels.backend }} -n {{ $labels.backend_namespace }}"

      - alert: MCPAdmitBackendStale
        expr: |-
          time() - max by (backend_namespace, backend) (max_over_time(mcpadmit_backend_last_success_timestamp_seconds{job="mcpadmit"}[5m])) > 3600
          unless on (backend_namespace, backend) max_over_time(mcpadmit_backend_suspended{job="mcpadmit"}[5m]) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.backend_namespace }}/{{ $labels.backend }} has not been listed successfully for {{ $value | humanizeDuration }}."
          description: "Run: kubectl describe mcpbe {{ $labels.backend }} -n {{ $labels.backend_namespace }}"

      - alert: MCPAdmitProbesHalted
        expr: max by (backend_namespace, backend) (max_over_time(mcpadmit_backend_probes_halted{job="mcpadmit"}[5m])) == 1
        labels: {severity: critical}
        annotations:
          summary: "A probe may have run a tool of {{ $labels.backend_namespace }}/{{ $labels.backend }}."
          description: The condition HeadersEnforced names the tool. Check the server's logs, then give the annotation mcpadmit.dev/requested-at a new value to probe again. If you do not, the earlier probe results expire and tools are excluded.

      - alert: MCPAdmitToolsFaulty
        expr: |-
          max by (backend_namespace, backend, rule) (max_over_time(
            mcpadmit_backend_exclusions{job="mcpadmit",rule!~"FilteredByPolicy|PolicyViolation|GuardRequired|CallRules|PolicyNotReady|PolicyAudit|PolicyException|Pinned|NotApproved|AdmissionPending|CatalogExpired|CatalogTooLarge"}[5m]
          )) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rule }} excludes {{ $value }} of the tools of {{ $labels.backend_namespace }}/{{ $labels.backend }}."
          description: "Run: kubectl mcpadmit why {{ $labels.backend }} -n {{ $labels.backend_namespace }}"

      - alert: MCPAdmitToolsHeld
        expr: |-
          max by (backend_namespace, backend) (max_over_time(mcpadmit_backend_tools{job="mcpadmit",verdict="pinned"}[5m]))
          + (
            max by (backend_namespace, backend) (max_over_time(mcpadmit_backend_exclusions{job="mcpadmit",rule="NotApproved"}[5m]))
            or 0 * max by (backend_namespace, backend) (max_over_time(mcpadmit_backend_tools{job="mcpadmit",verdict="pinned"}[5m]))
          ) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Approval is pending for {{ $value }} of the tools of {{ $labels.backend_namespace }}/{{ $labels.backend }}."
          description: "Run: kubectl mcpadmit diff {{ $labels.backend }} -n {{ $labels.backend_namespace }}"

      - alert: MCPAdmitContentHeld
        expr: |-
          sum by (backend_namespace, backend) (
            max by (backend_namespace, backend, verdict) (max_over_time(mcpadmit_backend_content{job="mcpadmit",verdict=~"held|pinned"}[5m]))
          ) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Approval is pending for {{ $value }} items of the content of {{ $labels.backend_namespace }}/{{ $labels.backend }}."
          description: "Run: kubectl mcpadmit diff {{ $labels.backend }} -n {{ $labels.backend_namespace }}"

      - alert: MCPAdmitRolloutHeld
        expr: max by (backend_namespace, backend) (max_over_time(mcpadmit_backend_gated_pods{job="mcpadmit"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The readiness gate holds back a rollout of {{ $labels.backend_namespace }}/{{ $labels.backend }}."
          description: "The old pods go on serving. Run: kubectl mcpadmit why {{ $labels.backend }} -n {{ $labels.backend_namespace }}"

      - alert: MCPAdmitGuardNotReady
        expr: |-
          max by (backend_namespace, backend) (max_over_time(mcpadmit_backend_guard_ready{job="mcpadmit"}[5m])) == 0
          or max by (backend_namespace, backend) (mcpadmit_backend_guard_ready{job="mcpadmit",reason="UpdateStalled"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The guard of {{ $labels.backend_namespace }}/{{ $labels.backend }} does not serve, or cannot be updated."
          description: "See the condition GuardReady. Run: kubectl describe mcpbe {{ $labels.backend }} -n {{ $labels.backend_namespace }}"

      - alert: MCPAdmitExportFailing
        expr: |-
          max by (backend_namespace, backend, kind, object_namespace, object) (max_over_time(
            mcpadmit_backend_export_synced{job="mcpadmit",reason!~"Pending|Settling"}[5m]
          )) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.object_namespace }}/{{ $labels.object }} does not follow its catalog."
          description: "The gateway may still offer excluded tools. Run: kubectl describe mcpbe {{ $labels.backend }} -n {{ $labels.backend_namespace }}"

      - alert: MCPAdmitGatewayServesExcludedTool
        expr: max by (backend_namespace, backend) (max_over_time(mcpadmit_backend_gateway_verified{job="mcpadmit",reason="ExcludedToolServed"}[5m])) == 0
        labels: {severity: critical}
        annotations:
          summary: "A gateway serves a tool of {{ $labels.backend_namespace }}/{{ $labels.backend }} that is not admitted."
          description: "Run: kubectl mcpadmit why {{ $labels.backend }} -n {{ $labels.backend_namespace }}"

      - alert: MCPAdmitGatewayUnverified
        expr: |-
          max by (backend_namespace, backend) (max_over_time(
            mcpadmit_backend_gateway_verified{job="mcpadmit",reason!~"ExcludedToolServed|NothingExcluded|NothingAdmitted|CatchingUp|Pending|Suspended|Unreachable"}[5m]
          )) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A gateway of {{ $labels.backend_namespace }}/{{ $labels.backend }} lacks admitted tools, or cannot be verified."
          description: "Run: kubectl mcpadmit why {{ $labels.backend }} -n {{ $labels.backend_namespace }}"

      - alert: MCPAdmitServicesUndeclared
        expr: max by (backend_namespace) (max_over_time(mcpadmit_undeclared_services{job="mcpadmit"}[5m])) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "There is no MCPBackend for {{ $value }} of the MCP servers in {{ $labels.backend_namespace }}."
          description: "Nothing checks their tools. Run: kubectl mcpadmit discover -n {{ $labels.backend_namespace }}"

      - alert: MCPAdmitPolicyInvalid
        expr: max by (policy) (max_over_time(mcpadmit_policy_ready{job="mcpadmit"}[5m])) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "MCPPolicy {{ $labels.policy }} does not compile."
          description: "If it is enforced, no new or changed tool is admitted under it. Run: kubectl describe mcppol {{ $labels.policy }}"

      - alert: MCPAdmitApprovalUnprotected
        expr: max by (policy) (max_over_time(mcpadmit_policy_approval_protected{job="mcpadmit",mode="Enforce"}[5m])) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "MCPPolicy {{ $labels.policy }} requires approval, but editors can approve their own tools."
          description: "Install the chart with approval.requireVerb=true."

      - alert: MCPAdmitExceptionExpiring
        expr: max by (policy) (max_over_time(mcpadmit_policy_next_exception_expiry_timestamp_seconds{job="mcpadmit",mode="Enforce"}[5m])) - time() < 7 * 86400
        labels: {severity: info}
        annotations:
          summary: "An exception of MCPPolicy {{ $labels.policy }} expires within a week."
          description: "Its tools will then be excluded. Run: kubectl get mcppol {{ $labels.policy }} -o yaml"

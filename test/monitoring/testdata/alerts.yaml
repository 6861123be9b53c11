# Unit tests for promtool. promtool_test.go expands the words in capitals to the labels of a scrape.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: down once the last replica is, whatever other releases do
    interval: 1m
    input_series:
      - {series: 'up{RELEASE,pod="a"}', values: 0x30}
      - {series: 'up{RELEASE,pod="b"}', values: 1x10 stale}
      - {series: 'up{job="mcpadmit-metrics",namespace="other"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: MCPAdmitDown}
      - {eval_time: 14m, alertname: MCPAdmitDown}
      - {eval_time: 20m, alertname: MCPAdmitNoLeader}
      - eval_time: 20m
        alertname: MCPAdmitDown
        exp_alerts:
          - exp_labels: {job: mcpadmit-metrics, namespace: ops, severity: critical}
            exp_annotations:
              summary: No mcpadmit replica answers scrapes.
              description: Catalogs stay as they are while the operator is down. Check its pods, and that Prometheus may get /metrics.

  - name: a handover is quiet, and a lasting lack of a leader is not
    interval: 1m
    input_series:
      - {series: 'up{RELEASE,pod="b"}', values: 1x40}
      - {series: 'leader_election_master_status{RELEASE,pod="a"}', values: 1x5 stale}
      - {series: 'leader_election_master_status{RELEASE,pod="b"}', values: 0x7 1x12 0x20}
    alert_rule_test:
      - {eval_time: 7m, alertname: MCPAdmitNoLeader}
      - {eval_time: 20m, alertname: MCPAdmitNoLeader}
      - eval_time: 30m
        alertname: MCPAdmitNoLeader
        exp_alerts:
          - exp_labels: {job: mcpadmit-metrics, namespace: ops, severity: critical}
            exp_annotations:
              summary: mcpadmit is running, but no replica is the leader.
              description: No backend is checked. Look for errors about the Lease in the logs.

  - name: not ready across a new reason and a new leader, until it recovers
    interval: 1m
    input_series:
      - {series: 'mcpadmit_backend_ready{BACKEND="orders",pod="a",reason="Timeout"}', values: 0x3 stale}
      - {series: 'mcpadmit_backend_ready{BACKEND="orders",pod="a",reason="Unauthorized"}', values: _x4 0x2 stale}
      - {series: 'mcpadmit_backend_ready{BACKEND="orders",pod="b",reason="Unauthorized"}', values: _x9 0x10 stale}
      - {series: 'mcpadmit_backend_ready{BACKEND="orders",pod="b",reason="CatalogPublished"}', values: _x20 1x10}
      - {series: 'mcpadmit_backend_suspended{BACKEND="orders",pod="b"}', values: _x9 0x21}
      - {series: 'mcpadmit_backend_ready{BACKEND="paused",reason="Suspended"}', values: 0x30}
      - {series: 'mcpadmit_backend_suspended{BACKEND="paused"}', values: 1x30}
      - {series: 'mcpadmit_backend_ready{BACKEND="fine",reason="CatalogPublished"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: MCPAdmitBackendNotReady}
      - {eval_time: 20m, alertname: MCPAdmitBackendNotReady}
      - eval_time: 11m
        alertname: MCPAdmitBackendNotReady
        exp_alerts:
          - exp_labels: &orders {job: mcpadmit-metrics, namespace: ops, severity: warning, backend_namespace: shop, backend: orders}
            exp_annotations:
              summary: shop/orders is not ready.
              description: "Run: kubectl describe mcpbe orders -n shop"

  - name: stale, unless suspended
    interval: 1m
    input_series:
      - {series: 'mcpadmit_backend_last_success_timestamp_seconds{BACKEND="orders"}', values: 0x70}
      - {series: 'mcpadmit_backend_last_success_timestamp_seconds{BACKEND="fine"}', values: 0+60x70}
      - {series: 'mcpadmit_backend_last_success_timestamp_seconds{BACKEND="paused"}', values: 0x70}
      - {series: 'mcpadmit_backend_suspended{BACKEND="paused"}', values: 1x70}
    alert_rule_test:
      - {eval_time: 60m, alertname: MCPAdmitBackendStale}
      - eval_time: 70m
        alertname: MCPAdmitBackendStale
        exp_alerts:
          - exp_labels: *orders
            exp_annotations:
              summary: shop/orders has not been listed successfully for 1h 10m 0s.
              description: "Run: kubectl describe mcpbe orders -n shop"

  - name: a guard that has no pod or cannot be updated, and one that only starts
    interval: 1m
    input_series:
      - {series: 'mcpadmit_backend_guard_ready{BACKEND="orders",reason="NoPodAvailable"}', values: 0x20}
      - {series: 'mcpadmit_backend_guard_ready{BACKEND="stalled",reason="UpdateStalled"}', values: 1x20}
      - {series: 'mcpadmit_backend_guard_ready{BACKEND="new",reason="NoPodAvailable"}', values: 0x2 stale}
      - {series: 'mcpadmit_backend_guard_ready{BACKEND="new",reason="Serving"}', values: _x3 1x17}
    alert_rule_test:
      - {eval_time: 4m, alertname: MCPAdmitGuardNotReady}
      - eval_time: 6m
        alertname: MCPAdmitGuardNotReady
        exp_alerts:
          - exp_labels: {job: mcpadmit-metrics, namespace: ops, severity: critical, backend_namespace: shop, backend: orders}
            exp_annotations:
              summary: The guard of shop/orders does not serve, or cannot be updated.
              description: "See the condition GuardReady. Run: kubectl describe mcpbe orders -n shop"
          - exp_labels: {job: mcpadmit-metrics, namespace: ops, severity: critical, backend_namespace: shop, backend: stalled}
            exp_annotations:
              summary: The guard of shop/stalled does not serve, or cannot be updated.
              description: "See the condition GuardReady. Run: kubectl describe mcpbe stalled -n shop"

  - name: a halt fires at once
    interval: 1m
    input_series:
      - {series: 'mcpadmit_backend_probes_halted{BACKEND="orders"}', values: 0x4 1x4 0x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: MCPAdmitProbesHalted}
      - {eval_time: 16m, alertname: MCPAdmitProbesHalted}
      - eval_time: 5m
        alertname: MCPAdmitProbesHalted
        exp_alerts:
          - exp_labels: {job: mcpadmit-metrics, namespace: ops, severity: critical, backend_namespace: shop, backend: orders}
            exp_annotations:
              summary: A probe may have run a tool of shop/orders.
              description: The condition HeadersEnforced names the tool. Check the server's logs, then give the annotation mcpadmit.dev/requested-at a new value to probe again. If you do not, the earlier probe results expire and tools are excluded.

  - name: faults, held tools and filtered tools are told apart
    interval: 1m
    input_series:
      - {series: 'mcpadmit_backend_exclusions{BACKEND="orders",rule="HeaderNotEnforced"}', values: 2x70}
      - {series: 'mcpadmit_backend_exclusions{BACKEND="orders",rule="HeaderUnverified"}', values: 9x3 stale}
      - {series: 'mcpadmit_backend_exclusions{BACKEND="orders",rule="NotApproved"}', values: 1x70}
      - {series: 'mcpadmit_backend_tools{BACKEND="orders",verdict="pinned"}', values: 2x70}
      - {series: 'mcpadmit_backend_tools{BACKEND="orders",verdict="guarded"}', values: 5x70}
      - {series: 'mcpadmit_backend_exclusions{BACKEND="orders",rule="FilteredByPolicy"}', values: 4x70}
    alert_rule_test:
      - {eval_time: 7m, alertname: MCPAdmitToolsFaulty}
      - eval_time: 16m
        alertname: MCPAdmitToolsFaulty
        exp_alerts:
          - exp_labels: {job: mcpadmit-metrics, namespace: ops, severity: warning, backend_namespace: shop, backend: orders, rule: HeaderNotEnforced}
            exp_annotations:
              summary: HeaderNotEnforced excludes 2 of the tools of shop/orders.
              description: "Run: kubectl mcpadmit why orders -n shop"
      - {eval_time: 59m, alertname: MCPAdmitToolsHeld}
      - eval_time: 61m
        alertname: MCPAdmitToolsHeld
        exp_alerts:
          - exp_labels: {job: mcpadmit-metrics, namespace: ops, severity: info, backend_namespace: shop, backend: orders}
            exp_annotations:
              summary: Approval is pending for 3 of the tools of shop/orders.
              description: "Run: kubectl mcpadmit diff orders -n shop"

  - name: content waits for its review
    interval: 1m
    input_series:
      - {series: 'mcpadmit_backend_content{BACKEND="orders",verdict="held"}', values: 2x70}
      - {series: 'mcpadmit_backend_content{BACKEND="orders",verdict="pinned"}', values: 1x70}
      - {series: 'mcpadmit_backend_content{BACKEND="jobs",verdict="held"}', values: 0x70}
      - {series: 'mcpadmit_backend_content{BACKEND="jobs",verdict="excluded"}', values: 1x70}
    alert_rule_test:
      - {eval_time: 59m, alertname: MCPAdmitContentHeld}
      - eval_time: 61m
        alertname: MCPAdmitContentHeld
        exp_alerts:
          - exp_labels: {job: mcpadmit-metrics, namespace: ops, severity: info, backend_namespace: shop, backend: orders}
            exp_annotations:
              summary: Approval is pending for 3 items of the content of shop/orders.
              description: "Run: kubectl mcpadmit diff orders -n shop"

  - name: a rollout stays held, and one that is approved in time does not
    interval: 1m
    input_series:
      - {series: 'mcpadmit_backend_gated_pods{BACKEND="orders"}', values: 1x20}
      - {series: 'mcpadmit_backend_gated_pods{BACKEND="jobs"}', values: 1x7 0x12}
    alert_rule_test:
      - {eval_time: 14m, alertname: MCPAdmitRolloutHeld}
      - eval_time: 16m
        alertname: MCPAdmitRolloutHeld
        exp_alerts:
          - exp_labels: {job: mcpadmit-metrics, namespace: ops, severity: warning, backend_namespace: shop, backend: orders}
            exp_annotations:
              summary: The readiness gate holds back a rollout of shop/orders.
              description: "The old pods go on serving. Run: kubectl mcpadmit why orders -n shop"

  - name: an export fails across a new reason, and one that waits does not
    interval: 1m
    input_series:
      - {series: 'mcpadmit_backend_export_synced{BACKEND="orders",kind="K",object_namespace="gw",object="a",reason="CRDMissing"}', values: 0x4 stale}
      - {series: 'mcpadmit_backend_export_synced{BACKEND="orders",kind="K",object_namespace="gw",object="a",reason="ExportForbidden"}', values: _x5 0x9 stale}
      - {series: 'mcpadmit_backend_export_synced{BACKEND="orders",kind="K",object_namespace="gw",object="a",reason="Exported"}', values: _x15 1x5}
      - {series: 'mcpadmit_backend_export_synced{BACKEND="orders",kind="K",object_namespace="gw",object="b",reason="Settling"}', values: 0x20}
      - {series: 'mcpadmit_backend_export_synced{BACKEND="new",kind="K",object_namespace="gw",object="c",reason="Pending"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 15m, alertname: MCPAdmitExportFailing}
      - eval_time: 11m
        alertname: MCPAdmitExportFailing
        exp_alerts:
          - exp_labels: {job: mcpadmit-metrics, namespace: ops, severity: warning, backend_namespace: shop, backend: orders, kind: K, object_namespace: gw, object: a}
            exp_annotations:
              summary: K gw/a does not follow its catalog.
              description: "The gateway may still offer excluded tools. Run: kubectl describe mcpbe orders -n shop"

  - name: a Service stays undeclared across a change of leader, and one that is declared in time is quiet
    interval: 1m
    input_series:
      - {series: 'mcpadmit_undeclared_services{RELEASE,pod="a",backend_namespace="shop"}', values: 2x30 stale}
      - {series: 'mcpadmit_undeclared_services{RELEASE,pod="b",backend_namespace="shop"}', values: _x33 2x40}
      - {series: 'mcpadmit_undeclared_services{RELEASE,pod="a",backend_namespace="jobs"}', values: 1x20 0x50}
    alert_rule_test:
      - {eval_time: 59m, alertname: MCPAdmitServicesUndeclared}
      - eval_time: 61m
        alertname: MCPAdmitServicesUndeclared
        exp_alerts:
          - exp_labels: {job: mcpadmit-metrics, namespace: ops, severity: info, backend_namespace: shop}
            exp_annotations:
              summary: There is no MCPBackend for 2 of the MCP servers in shop.
              description: "Nothing checks their tools. Run: kubectl mcpadmit discover -n shop"

  - name: a policy does not compile, another is unprotected, and an audit is quiet
    interval: 1m
    input_series:
      - {series: 'mcpadmit_policy_ready{RELEASE,policy="typo",mode="Enforce"}', values: 0x20}
      - {series: 'mcpadmit_policy_ready{RELEASE,policy="prod",mode="Enforce"}', values: 1x20}
      - {series: 'mcpadmit_policy_approval_protected{RELEASE,policy="prod",mode="Enforce"}', values: 0x20}
      - {series: 'mcpadmit_policy_approval_protected{RELEASE,policy="trial",mode="Audit"}', values: 0x20}
      - {series: 'mcpadmit_policy_next_exception_expiry_timestamp_seconds{RELEASE,policy="prod",mode="Enforce"}', values: 605400x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: MCPAdmitPolicyInvalid}
      - eval_time: 6m
        alertname: MCPAdmitPolicyInvalid
        exp_alerts:
          - exp_labels: {job: mcpadmit-metrics, namespace: ops, severity: warning, policy: typo}
            exp_annotations:
              summary: MCPPolicy typo does not compile.
              description: "If it is enforced, no new or changed tool is admitted under it. Run: kubectl describe mcppol typo"
      - eval_time: 16m
        alertname: MCPAdmitApprovalUnprotected
        exp_alerts:
          - exp_labels: {job: mcpadmit-metrics, namespace: ops, severity: warning, policy: prod}
            exp_annotations:
              summary: MCPPolicy prod requires approval, but editors can approve their own tools.
              description: Install the chart with approval.requireVerb=true.
      - {eval_time: 9m, alertname: MCPAdmitExceptionExpiring}
      - eval_time: 11m
        alertname: MCPAdmitExceptionExpiring
        exp_alerts:
          - exp_labels: {job: mcpadmit-metrics, namespace: ops, severity: info, policy: prod}
            exp_annotations:
              summary: An exception of MCPPolicy prod expires within a week.
              description: "Its tools will then be excluded. Run: kubectl get mcppol prod -o yaml"

  - name: a gateway that serves an excluded tool alerts at once, one that cannot be listed later, and one with nothing to prove never
    interval: 1m
    input_series:
      - {series: 'mcpadmit_backend_gateway_verified{BACKEND="orders",reason="ExcludedToolServed"}', values: 0x20}
      - {series: 'mcpadmit_backend_gateway_verified{BACKEND="jobs",reason="Unauthorized"}', values: 0x20}
      - {series: 'mcpadmit_backend_gateway_verified{BACKEND="twin",reason="NameShared"}', values: 0x20}
      - {series: 'mcpadmit_backend_gateway_verified{BACKEND="quiet",reason="NothingExcluded"}', values: 0x20}
      - {series: 'mcpadmit_backend_gateway_verified{BACKEND="empty",reason="NothingAdmitted"}', values: 0x20}
      - {series: 'mcpadmit_backend_gateway_verified{BACKEND="good",reason="Verified"}', values: 1x20}
    alert_rule_test:
      - eval_time: 1m
        alertname: MCPAdmitGatewayServesExcludedTool
        exp_alerts:
          - exp_labels: {job: mcpadmit-metrics, namespace: ops, severity: critical, backend_namespace: shop, backend: orders}
            exp_annotations:
              summary: A gateway serves a tool of shop/orders that is not admitted.
              description: "Run: kubectl mcpadmit why orders -n shop"
      - {eval_time: 14m, alertname: MCPAdmitGatewayUnverified}
      - eval_time: 16m
        alertname: MCPAdmitGatewayUnverified
        exp_alerts:
          - exp_labels: {job: mcpadmit-metrics, namespace: ops, severity: warning, backend_namespace: shop, backend: jobs}
            exp_annotations:
              summary: A gateway of shop/jobs lacks admitted tools, or cannot be verified.
              description: "Run: kubectl mcpadmit why jobs -n shop"
          - exp_labels: {job: mcpadmit-metrics, namespace: ops, severity: warning, backend_namespace: shop, backend: twin}
            exp_annotations:
              summary: A gateway of shop/twin lacks admitted tools, or cannot be verified.
              description: "Run: kubectl mcpadmit why twin -n shop"

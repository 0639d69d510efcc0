# docs/operations.md says what to do about each alert.
groups:
  - name: claw-gateway
    rules:
      - alert: ClawDatabaseDown
        expr: claw_database_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} cannot reach Postgres."
      - alert: ClawNatsDown
        expr: claw_nats_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} cannot reach NATS."
      - alert: ClawRingIncomplete
        expr: min by (namespace, job) (claw_ring_pods) < count by (namespace, job) (claw_ring_pods)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Not all pods of {{ $labels.namespace }}/{{ $labels.job }} take runs."
      - alert: ClawRequestsFailing
        expr: |
          sum by (namespace, job) (rate(claw_rpc_requests_total{outcome="unavailable"}[5m]))
            / sum by (namespace, job) (rate(claw_rpc_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.job }} cannot serve over 5% of requests."
      - alert: ClawRequestsSlow
        expr: |
          histogram_quantile(0.99, sum by (namespace, job, le) (
            rate(claw_rpc_duration_seconds_bucket{method=~"chat.send|chat.history"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.job }} takes over a second for 1% of sends and history pages."
      - alert: ClawRunsFailing
        expr: |
          sum by (namespace, job) (rate(claw_runs_total{outcome="error"}[10m]))
            / sum by (namespace, job) (rate(claw_runs_total[10m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 10% of the runs of {{ $labels.namespace }}/{{ $labels.job }} end in an error."
      - alert: ClawRunsQueued
        expr: sum by (namespace, job) (claw_runs_queued) > 50
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 50 messages wait for their turn in {{ $labels.namespace }}/{{ $labels.job }}."
      - alert: ClawFirstTokenSlow
        expr: |
          histogram_quantile(0.9, sum by (namespace, job, le) (
            rate(claw_time_to_first_token_seconds_bucket[10m]))) > 15
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "10% of the replies of {{ $labels.namespace }}/{{ $labels.job }} take over 15 seconds to start."
      - alert: ClawAbortsSlow
        expr: |
          histogram_quantile(0.9, sum by (namespace, job, le) (
            rate(claw_abort_latency_seconds_bucket[15m]))) > 2.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "10% of the aborts in {{ $labels.namespace }}/{{ $labels.job }} take over 2.5 seconds."
      - alert: ClawRunsTakenOver
        expr: sum by (namespace, job) (increase(claw_takeovers_total[30m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "Pods of {{ $labels.namespace }}/{{ $labels.job }} were lost while they were working on runs."
      - alert: ClawPodAtLimit
        expr: max by (namespace, job, pod, limit) (avg_over_time(claw_limit_used_ratio{of="pod", limit!="monthlyBudget"}[5m])) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} keeps using over 90% of its budget of {{ $labels.limit }}."
      - alert: ClawTenantStorageNearlyFull
        expr: max by (namespace, job) (claw_limit_used_ratio{limit="maxStorageBytes", of="tenant"}) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A tenant of {{ $labels.namespace }}/{{ $labels.job }} stores over 90% of its maxStorageBytes."
      - alert: ClawSettingsRefused
        expr: max by (namespace, job) (claw_settings_refused) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Pods of {{ $labels.namespace }}/{{ $labels.job }} run older settings, because they cannot use the newest."
      - alert: ClawModelFailing
        expr: |
          sum by (namespace, job, model) (rate(claw_model_calls_total{outcome!="ok"}[10m]))
            / sum by (namespace, job, model) (rate(claw_model_calls_total[10m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 20% of the calls of {{ $labels.namespace }}/{{ $labels.job }} to {{ $labels.model }} fail."
      - alert: ClawBudgetNearlyUsed
        expr: max by (namespace, job) (claw_limit_used_ratio{limit="monthlyBudget", of="pod"}) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.job }} has spent over 80% of its monthly budget."
      - alert: ClawSpendSurging
        expr: |
          sum by (namespace, job, model) (increase(claw_spend_total[1h]))
            > (sum by (namespace, job, model) (increase(claw_spend_total[1d] offset 1h)) > 0) + 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.job }} has spent more on {{ $labels.model }} in an hour than in the day before."
      - alert: ClawToolFailing
        expr: |
          sum by (namespace, job, tool) (increase(claw_tool_calls_total{outcome="error"}[15m])) > 10
            and sum by (namespace, job, tool) (rate(claw_tool_calls_total{outcome="error"}[15m]))
              / sum by (namespace, job, tool) (rate(claw_tool_calls_total[15m])) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 80% of the calls of {{ $labels.namespace }}/{{ $labels.job }} to the tool {{ $labels.tool }} fail."
      - alert: ClawApprovalsUnanswered
        expr: |
          sum by (namespace, job) (increase(claw_approvals_total{event="timed_out"}[1h]))
            > 5 + 0.5 * sum by (namespace, job) (increase(claw_approvals_total{event="asked"}[1h]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Most requests for approval in {{ $labels.namespace }}/{{ $labels.job }} time out."
      - alert: ClawSandboxFailing
        expr: sum by (namespace, job) (increase(claw_sandbox_commands_total{outcome="not_run"}[15m])) > 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commands of {{ $labels.namespace }}/{{ $labels.job }} cannot be run in the sandbox."
      - alert: ClawJobsLate
        expr: histogram_quantile(0.9, sum by (namespace, job, le) (rate(claw_job_delay_seconds_bucket[15m]))) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "10% of the scheduled jobs of {{ $labels.namespace }}/{{ $labels.job }} start over 30 seconds late."
      - alert: ClawSlackFailing
        expr: sum by (namespace, job) (rate(claw_internal_errors_total{kind="slack"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.job }} keeps failing to reach Slack, or to deliver replies there."
  - name: claw-operator
    rules:
      - alert: ClawModelsUnreachable
        expr: max by (namespace, job) (claw_operator_gateways{condition="ModelsUnreachable"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A ClawGateway cannot reach one of its models."
      - alert: ClawBackupFailed
        expr: max by (namespace, job) (claw_operator_gateways{condition="BackupFailed"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The last backup of a ClawGateway failed."
      - alert: ClawGatewayDegraded
        expr: max by (namespace, job) (claw_operator_gateways{condition="Degraded"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A ClawGateway is degraded."
      - alert: ClawGatewayNotSettling
        expr: max by (namespace, job) (claw_operator_gateways{condition="Progressing"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A ClawGateway has had pods that are unready or out of date for 30 minutes."
      - alert: ClawOperatorFailing
        expr: |
          sum by (namespace, job) (rate(claw_operator_reconciles_total{outcome="error"}[5m])) > 0
            or sum by (namespace, job) (rate(claw_operator_watch_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The operator's calls to the API server keep failing."
      - alert: ClawOperatorDown
        expr: max by (namespace, job) (claw_operator_leader) == 0 or absent(claw_operator_leader)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No operator is reconciling."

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
        expr: max by (namespace, job, pod, limit) (avg_over_time(claw_limit_used_ratio{of="pod"}[5m])) > 0.9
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
  - name: claw-operator
    rules:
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

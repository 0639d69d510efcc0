# For `promtool test rules`. Each alert must fire for the job `bad`, and not for `good`.
rule_files: [../../charts/claw-operator/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'claw_database_up{namespace="chat", job="bad", pod="a"}', values: '0x60'}
      - {series: 'claw_database_up{namespace="chat", job="good", pod="a"}', values: '1x39 0'}
    alert_rule_test:
      - alertname: ClawDatabaseDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: chat, job: bad, pod: a}
            exp_annotations: {summary: "chat/a cannot reach Postgres."}
  - interval: 1m
    input_series:
      - {series: 'claw_nats_up{namespace="chat", job="bad", pod="a"}', values: '0x60'}
      - {series: 'claw_nats_up{namespace="chat", job="good", pod="a"}', values: '1x36 0x3'}
    alert_rule_test:
      - alertname: ClawNatsDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad, pod: a}
            exp_annotations: {summary: "chat/a cannot reach NATS."}
  - interval: 1m
    input_series:
      - {series: 'claw_ring_pods{namespace="chat", job="bad", pod="a"}', values: '1x60'}
      - {series: 'claw_ring_pods{namespace="chat", job="good", pod="a"}', values: '2x60'}
      - {series: 'claw_ring_pods{namespace="chat", job="bad", pod="b"}', values: '1x60'}
      - {series: 'claw_ring_pods{namespace="chat", job="good", pod="b"}', values: '2x60'}
    alert_rule_test:
      - alertname: ClawRingIncomplete
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad}
            exp_annotations: {summary: "Not all pods of chat/bad take runs."}
  - interval: 1m
    input_series:
      - {series: 'claw_rpc_requests_total{namespace="chat", job="bad", outcome="ok"}', values: '0+100x60'}
      - {series: 'claw_rpc_requests_total{namespace="chat", job="bad", outcome="unavailable"}', values: '0+6x60'}
      - {series: 'claw_rpc_requests_total{namespace="chat", job="good", outcome="ok"}', values: '0+100x60'}
      - {series: 'claw_rpc_requests_total{namespace="chat", job="good", outcome="unavailable"}', values: '0+5x60'}
      - {series: 'claw_rpc_requests_total{namespace="chat", job="good", outcome="invalid_request"}', values: '0+50x60'}
    alert_rule_test:
      - alertname: ClawRequestsFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: chat, job: bad}
            exp_annotations: {summary: "chat/bad cannot serve over 5% of requests."}
  - interval: 1m
    input_series:
      - {series: 'claw_rpc_duration_seconds_bucket{namespace="chat", job="bad", method="chat.send", le="1"}', values: '0x60'}
      - {series: 'claw_rpc_duration_seconds_bucket{namespace="chat", job="bad", method="chat.send", le="2.5"}', values: '0+10x60'}
      - {series: 'claw_rpc_duration_seconds_bucket{namespace="chat", job="bad", method="chat.send", le="+Inf"}', values: '0+10x60'}
      - {series: 'claw_rpc_duration_seconds_bucket{namespace="chat", job="good", method="chat.send", le="1"}', values: '0+10x60'}
      - {series: 'claw_rpc_duration_seconds_bucket{namespace="chat", job="good", method="chat.send", le="+Inf"}', values: '0+10x60'}
    alert_rule_test:
      - alertname: ClawRequestsSlow
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad}
            exp_annotations: {summary: "chat/bad takes over a second for 1% of sends and history pages."}
  - interval: 1m
    input_series:
      - {series: 'claw_runs_total{namespace="chat", job="bad", outcome="final"}', values: '0+100x60'}
      - {series: 'claw_runs_total{namespace="chat", job="bad", outcome="error"}', values: '0+12x60'}
      - {series: 'claw_runs_total{namespace="chat", job="good", outcome="final"}', values: '0+100x60'}
      - {series: 'claw_runs_total{namespace="chat", job="good", outcome="error"}', values: '0+10x60'}
    alert_rule_test:
      - alertname: ClawRunsFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad}
            exp_annotations: {summary: "Over 10% of the runs of chat/bad end in an error."}
  - interval: 1m
    input_series:
      - {series: 'claw_runs_queued{namespace="chat", job="bad", pod="a"}', values: '30x60'}
      - {series: 'claw_runs_queued{namespace="chat", job="good", pod="a"}', values: '25x60'}
      - {series: 'claw_runs_queued{namespace="chat", job="bad", pod="b"}', values: '30x60'}
      - {series: 'claw_runs_queued{namespace="chat", job="good", pod="b"}', values: '25x60'}
    alert_rule_test:
      - alertname: ClawRunsQueued
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad}
            exp_annotations: {summary: "Over 50 messages wait for their turn in chat/bad."}
  - interval: 1m
    input_series:
      - {series: 'claw_time_to_first_token_seconds_bucket{namespace="chat", job="bad", le="15"}', values: '0x60'}
      - {series: 'claw_time_to_first_token_seconds_bucket{namespace="chat", job="bad", le="60"}', values: '0+10x60'}
      - {series: 'claw_time_to_first_token_seconds_bucket{namespace="chat", job="bad", le="+Inf"}', values: '0+10x60'}
      - {series: 'claw_time_to_first_token_seconds_bucket{namespace="chat", job="good", le="15"}', values: '0+10x60'}
      - {series: 'claw_time_to_first_token_seconds_bucket{namespace="chat", job="good", le="+Inf"}', values: '0+10x60'}
    alert_rule_test:
      - alertname: ClawFirstTokenSlow
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad}
            exp_annotations: {summary: "10% of the replies of chat/bad take over 15 seconds to start."}
  - interval: 1m
    input_series:
      - {series: 'claw_abort_latency_seconds_bucket{namespace="chat", job="bad", le="2.5"}', values: '0x60'}
      - {series: 'claw_abort_latency_seconds_bucket{namespace="chat", job="bad", le="5"}', values: '0+10x60'}
      - {series: 'claw_abort_latency_seconds_bucket{namespace="chat", job="bad", le="+Inf"}', values: '0+10x60'}
      - {series: 'claw_abort_latency_seconds_bucket{namespace="chat", job="good", le="2.5"}', values: '0+10x60'}
      - {series: 'claw_abort_latency_seconds_bucket{namespace="chat", job="good", le="+Inf"}', values: '0+10x60'}
    alert_rule_test:
      - alertname: ClawAbortsSlow
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad}
            exp_annotations: {summary: "10% of the aborts in chat/bad take over 2.5 seconds."}
  - interval: 1m
    input_series:
      - {series: 'claw_takeovers_total{namespace="chat", job="bad"}', values: '0x30 6x30'}
      - {series: 'claw_takeovers_total{namespace="chat", job="good"}', values: '0x30 2x30'}
    alert_rule_test:
      - alertname: ClawRunsTakenOver
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad}
            exp_annotations: {summary: "Pods of chat/bad were lost while they were working on runs."}
  - interval: 1m
    input_series:
      - {series: 'claw_limit_used_ratio{namespace="chat", job="bad", pod="a", limit="commands", of="pod"}', values: '1x34 0.8 1x25'}
      - {series: 'claw_limit_used_ratio{namespace="chat", job="bad", pod="b", limit="commands", of="pod"}', values: '0x60'}
      - {series: 'claw_limit_used_ratio{namespace="chat", job="good", pod="a", limit="commands", of="pod"}', values: '0.5x30 1x30'}
      - {series: 'claw_limit_used_ratio{namespace="chat", job="good", pod="a", limit="commands", of="tenant"}', values: '1x60'}
    alert_rule_test:
      - alertname: ClawPodAtLimit
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad, pod: a, limit: commands}
            exp_annotations: {summary: "chat/a keeps using over 90% of its budget of commands."}
  - interval: 1m
    input_series:
      - {series: 'claw_limit_used_ratio{namespace="chat", job="bad", pod="a", limit="maxStorageBytes", of="tenant"}', values: '0.95x30 0x30'}
      - {series: 'claw_limit_used_ratio{namespace="chat", job="bad", pod="b", limit="maxStorageBytes", of="tenant"}', values: '0x30 1x30'}
      - {series: 'claw_limit_used_ratio{namespace="chat", job="good", pod="a", limit="maxStorageBytes", of="tenant"}', values: '0.85x60'}
      - {series: 'claw_limit_used_ratio{namespace="chat", job="good", pod="a", limit="dailyTokenBudget", of="tenant"}', values: '1x60'}
    alert_rule_test:
      - alertname: ClawTenantStorageNearlyFull
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad}
            exp_annotations: {summary: "A tenant of chat/bad stores over 90% of its maxStorageBytes."}
  - interval: 1m
    input_series:
      - {series: 'claw_operator_gateways{namespace="chat", job="bad", condition="Degraded"}', values: '1x60'}
      - {series: 'claw_operator_gateways{namespace="chat", job="good", condition="Degraded"}', values: '0x35 1x25'}
    alert_rule_test:
      - alertname: ClawGatewayDegraded
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad}
            exp_annotations: {summary: "A ClawGateway is degraded."}
  - interval: 1m
    input_series:
      - {series: 'claw_operator_gateways{namespace="chat", job="bad", condition="Progressing"}', values: '1x60'}
      - {series: 'claw_operator_gateways{namespace="chat", job="good", condition="Progressing"}', values: '0x20 1x40'}
    alert_rule_test:
      - alertname: ClawGatewayNotSettling
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad}
            exp_annotations: {summary: "A ClawGateway has had pods that are unready or out of date for 30 minutes."}
  - interval: 1m
    input_series:
      - {series: 'claw_operator_watch_errors_total{namespace="chat", job="bad"}', values: '0+1x60'}
      - {series: 'claw_operator_reconciles_total{namespace="chat", job="bad", outcome="error"}', values: '0x60'}
      - {series: 'claw_operator_reconciles_total{namespace="chat", job="good", outcome="error"}', values: '0x35 3x25'}
    alert_rule_test:
      - alertname: ClawOperatorFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad}
            exp_annotations: {summary: "The operator's calls to the API server keep failing."}
  - interval: 1m
    input_series:
      - {series: 'claw_operator_leader{namespace="chat", job="bad", pod="a"}', values: '0x60'}
      - {series: 'claw_operator_leader{namespace="chat", job="good", pod="a"}', values: '0x60'}
      - {series: 'claw_operator_leader{namespace="chat", job="bad", pod="b"}', values: '0x60'}
      - {series: 'claw_operator_leader{namespace="chat", job="good", pod="b"}', values: '1x60'}
    alert_rule_test:
      - alertname: ClawOperatorDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad}
            exp_annotations: {summary: "No operator is reconciling."}
  - interval: 1m
    input_series: []
    alert_rule_test:
      - alertname: ClawOperatorDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "No operator is reconciling."}
  - interval: 1m
    input_series:
      - {series: 'claw_settings_refused{namespace="chat", job="bad"}', values: '1x60'}
      - {series: 'claw_settings_refused{namespace="chat", job="good"}', values: '0x60'}
    alert_rule_test:
      - alertname: ClawSettingsRefused
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad}
            exp_annotations: {summary: "Pods of chat/bad run older settings, because they cannot use the newest."}
  - interval: 1m
    input_series:
      - {series: 'claw_model_calls_total{namespace="chat", job="bad", model="m", outcome="ok"}', values: '0+10x60'}
      - {series: 'claw_model_calls_total{namespace="chat", job="good", model="m", outcome="ok"}', values: '0+10x60'}
      - {series: 'claw_model_calls_total{namespace="chat", job="bad", model="m", outcome="timeout"}', values: '0+3x60'}
      - {series: 'claw_model_calls_total{namespace="chat", job="good", model="m", outcome="timeout"}', values: '0+2x60'}
    alert_rule_test:
      - alertname: ClawModelFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad, model: m}
            exp_annotations: {summary: "Over 20% of the calls of chat/bad to m fail."}
  - interval: 1m
    input_series:
      - {series: 'claw_limit_used_ratio{namespace="chat", job="bad", limit="monthlyBudget", of="pod"}', values: '0.85x60'}
      - {series: 'claw_limit_used_ratio{namespace="chat", job="good", limit="monthlyBudget", of="pod"}', values: '0.75x60'}
    alert_rule_test:
      - alertname: ClawBudgetNearlyUsed
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad}
            exp_annotations: {summary: "chat/bad has spent over 80% of its monthly budget."}
  - interval: 1m
    input_series:
      - {series: 'claw_spend_total{namespace="chat", job="bad", model="m"}', values: '0+0.1x120 12+2x120'}
      - {series: 'claw_spend_total{namespace="chat", job="good", model="m"}', values: '0+0.1x240'}
    alert_rule_test:
      - alertname: ClawSpendSurging
        eval_time: 170m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad, model: m}
            exp_annotations: {summary: "chat/bad has spent more on m in an hour than in the day before."}
  - interval: 1m
    input_series:
      - {series: 'claw_tool_calls_total{namespace="chat", job="bad", tool="t", outcome="error"}', values: '0+9x60'}
      - {series: 'claw_tool_calls_total{namespace="chat", job="good", tool="t", outcome="error"}', values: '0+9x60'}
      - {series: 'claw_tool_calls_total{namespace="chat", job="bad", tool="t", outcome="ok"}', values: '0+1x60'}
      - {series: 'claw_tool_calls_total{namespace="chat", job="good", tool="t", outcome="ok"}', values: '0+9x60'}
    alert_rule_test:
      - alertname: ClawToolFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad, tool: t}
            exp_annotations: {summary: "Over 80% of the calls of chat/bad to the tool t fail."}
  - interval: 1m
    input_series:
      - {series: 'claw_approvals_total{namespace="chat", job="bad", event="asked"}', values: '0+1x60'}
      - {series: 'claw_approvals_total{namespace="chat", job="good", event="asked"}', values: '0+1x60'}
      - {series: 'claw_approvals_total{namespace="chat", job="bad", event="timed_out"}', values: '0+1x60'}
      - {series: 'claw_approvals_total{namespace="chat", job="good", event="timed_out"}', values: '0+0.3x60'}
    alert_rule_test:
      - alertname: ClawApprovalsUnanswered
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad}
            exp_annotations: {summary: "Most requests for approval in chat/bad time out."}
  - interval: 1m
    input_series:
      - {series: 'claw_sandbox_commands_total{namespace="chat", job="bad", outcome="not_run"}', values: '0+1x60'}
      - {series: 'claw_sandbox_commands_total{namespace="chat", job="good", outcome="not_run"}', values: '0x30 1x30'}
    alert_rule_test:
      - alertname: ClawSandboxFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad}
            exp_annotations: {summary: "Commands of chat/bad cannot be run in the sandbox."}
  - interval: 1m
    input_series:
      - {series: 'claw_job_delay_seconds_bucket{namespace="chat", job="bad", le="15"}', values: '0+1x60'}
      - {series: 'claw_job_delay_seconds_bucket{namespace="chat", job="good", le="15"}', values: '0+10x60'}
      - {series: 'claw_job_delay_seconds_bucket{namespace="chat", job="bad", le="60"}', values: '0+10x60'}
      - {series: 'claw_job_delay_seconds_bucket{namespace="chat", job="good", le="60"}', values: '0+10x60'}
      - {series: 'claw_job_delay_seconds_bucket{namespace="chat", job="bad", le="+Inf"}', values: '0+10x60'}
      - {series: 'claw_job_delay_seconds_bucket{namespace="chat", job="good", le="+Inf"}', values: '0+10x60'}
    alert_rule_test:
      - alertname: ClawJobsLate
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad}
            exp_annotations: {summary: "10% of the scheduled jobs of chat/bad start over 30 seconds late."}
  - interval: 1m
    input_series:
      - {series: 'claw_internal_errors_total{namespace="chat", job="bad", kind="slack"}', values: '0+1x60'}
      - {series: 'claw_internal_errors_total{namespace="chat", job="good", kind="slack"}', values: '0x20 1x40'}
    alert_rule_test:
      - alertname: ClawSlackFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad}
            exp_annotations: {summary: "chat/bad keeps failing to reach Slack, or to deliver replies there."}
  - interval: 1m
    input_series:
      - {series: 'claw_operator_gateways{namespace="chat", job="bad", condition="ModelsUnreachable"}', values: '1x60'}
      - {series: 'claw_operator_gateways{namespace="chat", job="good", condition="ModelsUnreachable"}', values: '0x60'}
    alert_rule_test:
      - alertname: ClawModelsUnreachable
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad}
            exp_annotations: {summary: "A ClawGateway cannot reach one of its models."}
  - interval: 1m
    input_series:
      - {series: 'claw_operator_gateways{namespace="chat", job="bad", condition="BackupFailed"}', values: '1x60'}
      - {series: 'claw_operator_gateways{namespace="chat", job="good", condition="BackupFailed"}', values: '0x60'}
    alert_rule_test:
      - alertname: ClawBackupFailed
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: chat, job: bad}
            exp_annotations: {summary: "The last backup of a ClawGateway failed."}

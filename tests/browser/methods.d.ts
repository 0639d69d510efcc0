// Generated from the gateway's declarations of its methods. To rewrite it, run:
// UPDATE_METHOD_TYPES=1 tests/run match_the_declarations

import type { ErrorShape, Message } from "../../gateway/web/assets/state/protocol.js";

export type Owns = "none" | "created" | "all";
export type ThinkingLevel = "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "adaptive" | "max";
export type Tenant = string;
export type ToolProfile = "minimal" | "coding" | "messaging" | "full";
export type AccountState = ("disconnected" | "connected") | "needs-scope" | "expired" | "unreadable";
export type Choice = "allow-once" | "allow-always" | "deny";
export type ExecAsk = "off" | "on-miss" | "always";
export type ExecSecurity = "deny" | "allowlist" | "full";
export type PayloadKind = "agentTurn" | "systemEvent";
export type Schedule =
  | {
      at: string;
      kind: "at";
    }
  | {
      anchorMs: number;
      everyMs: number;
      kind: "every";
    }
  | {
      expr: string;
      kind: "cron";
      tz: string;
    };
export type JobStatus = ("ok" | "error") | "skipped";
export type SendPolicy = "allow" | "deny";
export type DeltaItem = SessionMessage;
export type CompactionReason = "manual" | "auto-threshold" | "overflow-retry";

export interface Methods {
  health: {
    params: Record<string, never>;
    result: {
      agents: {
        agentId: string;
        isDefault: boolean;
      }[];
      channelLabels: Record<string, never>;
      /**
       * @maxItems 0
       */
      channelOrder: [];
      channels: Record<string, never>;
      defaultAgentId: string;
      durationMs: number;
      ok: boolean;
      ts: number;
    };
  };
  "identity.get": {
    params: Record<string, never>;
    result: {
      crossTenant?: boolean;
      id: string;
      name: string;
      owns: Owns;
      tenant: string;
    };
  };
  "tokens.create": {
    params: {
      expiresAt?: number | null;
      label: string;
      scopes?: string[] | null;
    };
    result: {
      expiresAt: number;
      id: string;
      token: string;
    };
  };
  "tokens.list": {
    params: Record<string, never>;
    result: {
      tokens: {
        createdAt: number;
        expiresAt: number;
        id: string;
        label: string;
        lastUsedAt: number | null;
        scopes: string[];
      }[];
    };
  };
  "tokens.revoke": {
    params: {
      id: string;
    };
    result: {
      revoked: boolean;
    };
  };
  "agents.list": {
    params: Record<string, never>;
    result: {
      agents: {
        id: string;
        identity: Identity;
        model: {
          fallbacks: string[];
          primary: string;
        };
        name?: string;
        thinkingDefault?: ThinkingLevel;
      }[];
      defaultId: string;
      mainKey: string;
      scope: string;
    };
  };
  "agent.identity.get": {
    params: {
      agentId?: string | null;
      sessionKey?: string | null;
    };
    result: {
      agentId: string;
      emoji?: string;
      name: string;
    };
  };
  "agents.files.list": {
    params: {
      agentId?: string | null;
    };
    result: {
      agentId: string;
      files: {
        content?: string;
        hash?: string;
        missing: boolean;
        name: string;
        path: string;
        size?: number;
        updatedAtMs?: number;
      }[];
      workspace: string;
    };
  };
  "agents.files.get": {
    params: {
      agentId?: string | null;
      name: string;
    };
    result: {
      agentId: string;
      file: {
        content?: string;
        hash?: string;
        missing: boolean;
        name: string;
        path: string;
        size?: number;
        updatedAtMs?: number;
      };
      workspace: string;
    };
  };
  "agents.files.set": {
    params: {
      agentId?: string | null;
      content: string;
      expectedHash?: string | null;
      name: string;
    };
    result: {
      agentId: string;
      file: {
        content?: string;
        hash?: string;
        missing: boolean;
        name: string;
        path: string;
        size?: number;
        updatedAtMs?: number;
      };
      ok: boolean;
      workspace: string;
    };
  };
  "agents.workspace.list": {
    params: {
      agentId?: string | null;
      details?: boolean | null;
      limit?: number | null;
      offset?: number | null;
      path?: string | null;
    };
    result: {
      agentId: string;
      entries: {
        kind: string;
        name: string;
        path: string;
        readOnly?: boolean;
        shared?: boolean;
        size?: number;
        updatedAtMs?: number;
      }[];
      offset: number;
      parentPath?: string;
      path: string;
      totalEntries: number;
      truncated?: boolean;
    };
  };
  "agents.workspace.get": {
    params: {
      agentId?: string | null;
      details?: boolean | null;
      path: string;
    };
    result: {
      agentId: string;
      file: {
        content: string;
        encoding: string;
        hash?: string;
        mimeType: string;
        name: string;
        path: string;
        readOnly?: boolean;
        shared?: boolean;
        size: number;
        updatedAtMs: number;
      };
    };
  };
  "agents.workspace.set": {
    params: {
      agentId?: string | null;
      content: string;
      expectedHash?: string | null;
      expectedMissing?: boolean | null;
      path: string;
    };
    result: {
      hash: string;
      ok: boolean;
      path: string;
    };
  };
  "agents.workspace.delete": {
    params: {
      agentId?: string | null;
      expectedHash?: string | null;
      path: string;
      recursive?: boolean | null;
    };
    result: {
      deleted: number;
      ok: boolean;
    };
  };
  "skills.status": {
    params: {
      agentId?: string | null;
      sessionKey?: string | null;
    };
    result: {
      agentId: string;
      managedSkillsDir: string;
      skills: {
        always: boolean;
        baseDir: string;
        blockedByAgentFilter: boolean;
        blockedByAllowlist: boolean;
        bundled: boolean;
        commandVisible: boolean;
        /**
         * @maxItems 0
         */
        configChecks: [];
        description: string;
        disabled: boolean;
        eligible: boolean;
        filePath: string;
        /**
         * @maxItems 0
         */
        install: [];
        missing: Needs;
        modelVisible: boolean;
        name: string;
        problem?: string;
        requirements: Needs;
        shared: boolean;
        skillKey: string;
        source: string;
        userInvocable: boolean;
      }[];
      workspaceDir: string;
    };
  };
  "artifacts.list": {
    params: {
      agentId?: string | null;
      runId?: string | null;
      sessionKey: string;
    };
    result: {
      artifacts: {
        download: {
          mode: string;
        };
        id: string;
        messageSeq: number;
        mimeType: string;
        runId?: string;
        sessionKey: string;
        sizeBytes: number;
        title: string;
        type: string;
      }[];
    };
  };
  "artifacts.get": {
    params: {
      agentId?: string | null;
      artifactId: string;
      sessionKey: string;
    };
    result: {
      artifact: {
        download: {
          mode: string;
        };
        id: string;
        messageSeq: number;
        mimeType: string;
        runId?: string;
        sessionKey: string;
        sizeBytes: number;
        title: string;
        type: string;
      };
    };
  };
  "artifacts.download": {
    params: {
      agentId?: string | null;
      artifactId: string;
      sessionKey: string;
    };
    result: {
      artifact: {
        download: {
          mode: string;
        };
        id: string;
        messageSeq: number;
        mimeType: string;
        runId?: string;
        sessionKey: string;
        sizeBytes: number;
        title: string;
        type: string;
      };
      data: string;
      encoding: string;
    };
  };
  "models.list": {
    params: {
      agentId?: string | null;
      sessionKey?: string | null;
    };
    result: {
      models: {
        contextWindow: number;
        id: string;
        input: string[];
        name: string;
        provider: string;
        reasoning: boolean;
        textFileBytes: number;
        thinkingDefault: ThinkingLevel;
        thinkingLevels: {
          id: ThinkingLevel;
          label: ThinkingLevel;
        }[];
      }[];
    };
  };
  "commands.list": {
    params: {
      agentId?: string | null;
      sessionKey?: string | null;
    };
    result: {
      commands: {
        acceptsArgs: boolean;
        description: string;
        name: string;
        scope: string;
        source: string;
        /**
         * @minItems 1
         * @maxItems 1
         */
        textAliases: [string];
      }[];
    };
  };
  "question.list": {
    params: Record<string, never>;
    result: {
      /**
       * @maxItems 0
       */
      questions: [];
    };
  };
  "audit.list": {
    params: {
      before?: number | null;
      limit?: number | null;
    };
    result: {
      hasMore: boolean;
      nextBefore: number | null;
      records: StoredAuditRecord[];
    };
  };
  "audit.search": {
    params: {
      action?: string | null;
      actor?: string | null;
      before?: number | null;
      limit?: number | null;
      ofTenant?: string | null;
    };
    result: {
      hasMore: boolean;
      nextBefore: number | null;
      records: StoredAuditRecord[];
    };
  };
  "usage.list": {
    params: {
      before?: string | null;
      limit?: number | null;
      own?: boolean | null;
    };
    result: {
      dailyTokenBudget: number | null;
      days: {
        cost: number;
        date: string;
        models: DailyUsage[];
        totalTokens: number;
      }[];
      hasMore: boolean;
      monthlyBudgets: {
        holder: string;
        limit?: number;
        renewsAt: number;
        spent?: number;
        usedPercent: number;
      }[];
      nextBefore: string | null;
    };
  };
  "usage.cost": {
    params: {
      days?: number | null;
    };
    result: {
      cacheStatus: {
        status: string;
      };
      daily: {
        cacheRead: number;
        cacheReadCost: number;
        cacheWrite: number;
        cacheWriteCost: number;
        date: string;
        input: number;
        inputCost: number;
        missingCostEntries: number;
        output: number;
        outputCost: number;
        totalCost: number;
        totalTokens: number;
      }[];
      days: number;
      totals: {
        cacheRead: number;
        cacheReadCost: number;
        cacheWrite: number;
        cacheWriteCost: number;
        input: number;
        inputCost: number;
        missingCostEntries: number;
        output: number;
        outputCost: number;
        totalCost: number;
        totalTokens: number;
      };
      updatedAt: number;
    };
  };
  "usage.report": {
    params: {
      limit?: number | null;
      month?: string | null;
    };
    result: {
      cost: number;
      days: ModelDay[];
      hasMoreTenants: boolean;
      month: string;
      monthlyBudget: number | null;
      tenants: TenantSpend[];
    };
  };
  "usage.export": {
    params: {
      after?: string | null;
      limit?: number | null;
      month?: string | null;
    };
    result: {
      hasMore: boolean;
      nextAfter: string | null;
      rows: {
        cacheRead: number;
        cacheWrite: number;
        calls: number;
        cost: number;
        date: string;
        estimated: number;
        input: number;
        model: string;
        output: number;
        tenant: string;
        unpricedCalls: number;
        user: string;
      }[];
    };
  };
  "tenants.list": {
    params: {
      after?: string | null;
      limit?: number | null;
      search?: string | null;
    };
    result: {
      hasMore: boolean;
      nextAfter: string | null;
      tenants: {
        cost: number;
        lastActiveAt: number | null;
        monthlyBudget: number | null;
        sessions: number;
        storedBytes: number;
        tenant: string;
        users: number;
      }[];
    };
  };
  "runs.list": {
    params: {
      after?: number | null;
      limit?: number | null;
      ofTenant?: string | null;
    };
    result: {
      hasMore: boolean;
      nextAfter: number | null;
      runs: {
        acceptedAt: number;
        agentId: string;
        id: number;
        kind: string;
        state: string;
        tenant: string;
        user: string | null;
      }[];
    };
  };
  "runs.abort": {
    params: {
      id: number;
    };
    result: {
      aborted: boolean;
      ok: boolean;
    };
  };
  "users.list": {
    params: {
      after?: string | null;
      disabled?: boolean | null;
      limit?: number | null;
      moved?: boolean | null;
      search?: string | null;
    };
    result: {
      hasMore: boolean;
      nextAfter: string | null;
      users: ListedUser[];
    };
  };
  "users.disable": {
    params: {
      name: string;
    };
    result: {
      known: boolean;
      name: string;
      ok: boolean;
    };
  };
  "users.enable": {
    params: {
      name: string;
    };
    result: {
      known: boolean;
      name: string;
      ok: boolean;
    };
  };
  "tenants.erase": {
    params: Record<string, never>;
    result: {
      done: boolean;
      known: boolean;
      ok: boolean;
      tenant: string;
    };
  };
  "tenants.move": {
    params: {
      createdBy?: string | null;
      from: string;
      owner?: string | null;
      to: string;
    };
    result: {
      files: number;
      renamed: number;
      sessions: number;
      skipped: number;
    };
  };
  "tools.catalog": {
    params: {
      agentId?: string | null;
      includePlugins?: boolean | null;
    };
    result: {
      agentId: string;
      groups: (
        | {
            id: string;
            label: string;
            source: string;
            tools: {
              defaultProfiles: ToolProfile[];
              description: string;
              id: string;
              label: string;
              source: string;
            }[];
          }
        | {
            id: string;
            label: string;
            pluginId: string;
            source: string;
            tools: {
              defaultProfiles: ToolProfile[];
              description: string;
              id: string;
              label: string;
              pluginId: string;
              source: string;
            }[];
          }
      )[];
      profiles: {
        id: ToolProfile;
        label: string;
      }[];
    };
  };
  "tools.effective": {
    params: {
      agentId?: string | null;
      allowMissing?: boolean | null;
      model?: string | null;
      sessionKey: string;
    };
    result: {
      agentId: string;
      groups: {
        id: string;
        label: string;
        source: string;
        tools: {
          channelId?: string;
          description: string;
          id: string;
          label: string;
          mcpServer?: string;
          mcpToolName?: string;
          rawDescription: string;
          source: string;
        }[];
      }[];
      notices?: {
        id: string;
        message: string;
        /**
         * @minItems 1
         * @maxItems 1
         */
        servers: [string];
        severity: string;
      }[];
      profile: ToolProfile;
    };
  };
  "mcp.accounts.list": {
    params: Record<string, never>;
    result: {
      accounts: {
        connectedAt?: number;
        server: string;
        state: AccountState;
      }[];
    };
  };
  "mcp.accounts.connect": {
    params: {
      server: string;
    };
    result: {
      proof: string;
      url: string;
    };
  };
  "mcp.accounts.complete": {
    params: {
      code?: string | null;
      iss?: string | null;
      proof?: string | null;
      state: string;
    };
    result: {
      server: string;
    };
  };
  "mcp.accounts.disconnect": {
    params: {
      server: string;
    };
    result: {
      disconnected: boolean;
    };
  };
  "exec.approval.list": {
    params: {
      agentId?: string | null;
      sessionKey?: string | null;
    };
    result: Approval[];
  };
  "exec.approval.get": {
    params: {
      id: string;
    };
    result: {
      agentId: string;
      /**
       * @minItems 3
       * @maxItems 3
       */
      allowedDecisions: [Choice, Choice, Choice];
      commandText: string;
      expiresAtMs: number;
      host: string;
      id: string;
    };
  };
  "exec.approval.resolve": {
    params: {
      decision: "allow-once" | "allow-always" | "deny";
      id: string;
    };
    result: {
      ok: boolean;
    };
  };
  "exec.approval.grants.list": {
    params: {
      limit?: number | null;
    };
    result: {
      grants: {
        agentId: string;
        command: string;
        createdAtMs: number;
        cronJobId: string;
        cronJobName: null;
        cwd: null;
        expiresAtMs: null;
        grantId: string;
        lastUsedAtMs: number | null;
        mintedByApprovalId: string;
        revokedAtMs: null;
        revokedBy: null;
        useCount: number;
      }[];
    };
  };
  "exec.approval.grants.revoke": {
    params: {
      grantId: string;
    };
    result: {
      outcome: string;
    };
  };
  "exec.approvals.get": {
    params: Record<string, never>;
    result: {
      exists: boolean;
      file: unknown;
      hash: string;
      path: string;
    };
  };
  "exec.approvals.set": {
    params: {
      baseHash?: string | null;
      file: {
        [k: string]: unknown;
      };
    };
    result: {
      exists: boolean;
      file: unknown;
      hash: string;
      path: string;
    };
  };
  "cron.status": {
    params: Record<string, never>;
    result: {
      enabled: boolean;
      jobs: number;
      nextWakeAtMs: number | null;
    };
  };
  "cron.list": {
    params: {
      agentId?: string | null;
      enabled?: "all" | "enabled" | "disabled" | null;
      includeDisabled?: boolean | null;
      lastRunStatus?: string | null;
      limit?: number | null;
      offset?: number | null;
      query?: string | null;
      scheduleKind?: string | null;
      sortBy?: "nextRunAtMs" | "updatedAtMs" | "name" | null;
      sortDir?: "asc" | "desc" | null;
    };
    result: {
      hasMore: boolean;
      jobs: {
        agentId: string;
        createdAtMs: number;
        deleteAfterRun: boolean;
        delivery: {
          mode: string;
        };
        description?: string;
        enabled: boolean;
        id: string;
        name: string;
        payload: {
          kind: PayloadKind;
          message?: string;
          model?: string;
          text?: string;
          thinking?: ThinkingLevel;
          timeoutSeconds?: number;
        };
        schedule: Schedule;
        scheduleText: string;
        sessionKey: string;
        sessionTarget: string;
        state: {
          consecutiveErrors: number;
          lastDurationMs?: number;
          lastError?: string;
          lastRunAtMs?: number;
          lastRunStatus?: JobStatus;
          lastStatus?: JobStatus;
          nextRunAtMs?: number;
          runningAtMs?: number;
          upcomingAtMs: number[];
        };
        updatedAtMs: number;
        wakeMode: string;
      }[];
      limit: number;
      nextOffset: number | null;
      offset: number;
      total: number;
    };
  };
  "cron.get": {
    params: {
      id: string;
    };
    result: {
      agentId: string;
      createdAtMs: number;
      deleteAfterRun: boolean;
      delivery: {
        mode: string;
      };
      description?: string;
      enabled: boolean;
      id: string;
      name: string;
      payload: {
        kind: PayloadKind;
        message?: string;
        model?: string;
        text?: string;
        thinking?: ThinkingLevel;
        timeoutSeconds?: number;
      };
      schedule: Schedule;
      scheduleText: string;
      sessionKey: string;
      sessionTarget: string;
      state: {
        consecutiveErrors: number;
        lastDurationMs?: number;
        lastError?: string;
        lastRunAtMs?: number;
        lastRunStatus?: JobStatus;
        lastStatus?: JobStatus;
        nextRunAtMs?: number;
        runningAtMs?: number;
        upcomingAtMs: number[];
      };
      updatedAtMs: number;
      wakeMode: string;
    };
  };
  "cron.runs": {
    params: {
      id?: string | null;
      limit?: number | null;
      offset?: number | null;
      sortDir?: "asc" | "desc" | null;
      status?: string | null;
    };
    result: {
      entries: {
        action: string;
        durationMs: number;
        error?: string;
        jobId: string;
        jobName: string;
        runAtMs: number;
        runId: string;
        sessionKey: string;
        status: JobStatus;
        summary?: string;
        ts: number;
      }[];
      hasMore: boolean;
      limit: number;
      nextOffset: number | null;
      offset: number;
      total: number;
    };
  };
  "cron.add": {
    params: {
      agentId?: string | null;
      declarationKey?: string | null;
      deleteAfterRun?: boolean | null;
      delivery?: {
        channel?: string | null;
        mode?: string | null;
        to?: string | null;
      } | null;
      description?: string | null;
      enabled?: boolean | null;
      name?: string | null;
      payload: {
        kind?: "agentTurn" | "systemEvent" | null;
        message?: string | null;
        model?: string | null;
        text?: string | null;
        thinking?: "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "adaptive" | "max" | null;
        timeoutSeconds?: number | null;
      };
      schedule: {
        anchorMs?: number | null;
        at?: string | null;
        everyMs?: number | null;
        expr?: string | null;
        kind?: string | null;
        tz?: string | null;
      };
      sessionKey?: string | null;
      sessionTarget?: string | null;
    };
    result: {
      agentId: string;
      createdAtMs: number;
      deleteAfterRun: boolean;
      delivery: {
        mode: string;
      };
      description?: string;
      enabled: boolean;
      id: string;
      name: string;
      payload: {
        kind: PayloadKind;
        message?: string;
        model?: string;
        text?: string;
        thinking?: ThinkingLevel;
        timeoutSeconds?: number;
      };
      schedule: Schedule;
      scheduleText: string;
      sessionKey: string;
      sessionTarget: string;
      state: {
        consecutiveErrors: number;
        lastDurationMs?: number;
        lastError?: string;
        lastRunAtMs?: number;
        lastRunStatus?: JobStatus;
        lastStatus?: JobStatus;
        nextRunAtMs?: number;
        runningAtMs?: number;
        upcomingAtMs: number[];
      };
      updatedAtMs: number;
      wakeMode: string;
    };
  };
  "cron.update": {
    params: {
      id: string;
      patch: {
        agentId?: string | null;
        deleteAfterRun?: boolean | null;
        delivery?: {
          channel?: string | null;
          mode?: string | null;
          to?: string | null;
        } | null;
        description?: string | null;
        enabled?: boolean | null;
        name?: string | null;
        payload?: {
          kind?: "agentTurn" | "systemEvent" | null;
          message?: string | null;
          model?: string | null;
          text?: string | null;
          thinking?: "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "adaptive" | "max" | null;
          timeoutSeconds?: number | null;
        } | null;
        schedule?: {
          anchorMs?: number | null;
          at?: string | null;
          everyMs?: number | null;
          expr?: string | null;
          kind?: string | null;
          tz?: string | null;
        } | null;
        sessionKey?: string | null;
        sessionTarget?: string | null;
      };
    };
    result: {
      agentId: string;
      createdAtMs: number;
      deleteAfterRun: boolean;
      delivery: {
        mode: string;
      };
      description?: string;
      enabled: boolean;
      id: string;
      name: string;
      payload: {
        kind: PayloadKind;
        message?: string;
        model?: string;
        text?: string;
        thinking?: ThinkingLevel;
        timeoutSeconds?: number;
      };
      schedule: Schedule;
      scheduleText: string;
      sessionKey: string;
      sessionTarget: string;
      state: {
        consecutiveErrors: number;
        lastDurationMs?: number;
        lastError?: string;
        lastRunAtMs?: number;
        lastRunStatus?: JobStatus;
        lastStatus?: JobStatus;
        nextRunAtMs?: number;
        runningAtMs?: number;
        upcomingAtMs: number[];
      };
      updatedAtMs: number;
      wakeMode: string;
    };
  };
  "cron.remove": {
    params: {
      id: string;
    };
    result: {
      ok: boolean;
      removed: boolean;
    };
  };
  "cron.run": {
    params: {
      id: string;
      mode?: "force" | "due" | "if-enabled" | null;
    };
    result:
      | {
          enqueued: boolean;
          ok: boolean;
          runId: string;
        }
      | {
          ok: boolean;
          ran: boolean;
          reason: string;
        };
  };
  "slack.links.list": {
    params: Record<string, never>;
    result: {
      enabled: boolean;
      links: {
        account: string;
        name: string;
      }[];
    };
  };
  "slack.links.preview": {
    params: {
      code: string;
    };
    result: {
      account: string;
      name: string;
    };
  };
  "slack.links.confirm": {
    params: {
      code: string;
    };
    result: {
      account: string;
      name: string;
    };
  };
  "slack.links.remove": {
    params: {
      account: string;
    };
    result: {
      removed: boolean;
    };
  };
  "chat.send": {
    params: {
      agentId?: string | null;
      attachments?:
        | {
            content?: string | null;
            fileName?: string | null;
            id?: string | null;
            mimeType?: string | null;
          }[]
        | null;
      expectedLeafEntryId?: string | null;
      idempotencyKey: string;
      message: string;
      queueMode?: "followup" | "interrupt" | "steer" | "collect" | null;
      replyToId?: string | null;
      sessionId?: string | null;
      sessionKey: string;
      suppressCommandInterpretation?: boolean | null;
      thinking?: "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "adaptive" | "max" | null;
      timeoutMs?: number | null;
    };
    result:
      | {
          endedAt?: number;
          interruptedActiveRun?: boolean;
          runId: string;
          status: string;
          stopReason?: string;
          summary?: string;
        }
      | {
          aborted: boolean;
          ok: boolean;
          runIds: string[];
        };
  };
  "chat.abort": {
    params: {
      agentId?: string | null;
      preserveSideRuns?: boolean | null;
      runId?: string | null;
      sessionKey?: string | null;
    };
    result: {
      aborted: boolean;
      ok: boolean;
      runIds: string[];
    };
  };
  "chat.inject": {
    params: {
      agentId?: string | null;
      asSystem?: boolean | null;
      content?: string | null;
      idempotencyKey?: string | null;
      label?: string | null;
      message?: string | null;
      sessionKey: string;
    };
    result: {
      messageId: string;
      ok: boolean;
      runId?: string;
    };
  };
  "chat.history": {
    params: {
      acrossResets?: boolean | null;
      agentId?: string | null;
      beforeSeq?: number | null;
      cursor?: string | null;
      inputRunIds?: string[] | null;
      limit?: number | null;
      maxBytes?: number | null;
      maxChars?: number | null;
      messageId?: string | null;
      offset?: number | null;
      sessionKey: string;
    };
    result:
      | {
          kind: string;
        }
      | ({
          deltaCursor?: string;
          inFlightRun?: {
            runId: string;
            startedAt: number | null;
            text: string;
          };
          inputReceipts?: {
            consumedByEventId?: string;
            runId: string;
            state: string;
          }[];
          pendingInputs: {
            items: {
              acceptedAt: number;
              id: string;
              message: Message;
              runId: string;
              state: string;
            }[];
            total: number;
          };
          sessionInfo: SessionInfo;
        } & (
          | {
              kind: string;
              messages: DeltaItem[];
            }
          | {
              backgroundRuns?: {
                runId: string;
                startedAt: number | null;
                title: string | null;
              }[];
              defaults: {
                contextTokens: number;
                model: string;
                modelProvider: string;
                thinkingDefault: ThinkingLevel;
                thinkingLevels: {
                  id: ThinkingLevel;
                  label: ThinkingLevel;
                }[];
              };
              hasMore: boolean;
              messages: Message[];
              nextOffset?: number;
              offset?: number;
              sessionId?: string;
              sessionKey: string;
              totalMessages: number;
            }
        ));
  };
  "chat.startup": {
    params: {
      acrossResets?: boolean | null;
      agentId?: string | null;
      beforeSeq?: number | null;
      cursor?: string | null;
      inputRunIds?: string[] | null;
      limit?: number | null;
      maxBytes?: number | null;
      maxChars?: number | null;
      messageId?: string | null;
      offset?: number | null;
      sessionKey: string;
    };
    result:
      | {
          kind: string;
        }
      | ({
          deltaCursor?: string;
          inFlightRun?: {
            runId: string;
            startedAt: number | null;
            text: string;
          };
          inputReceipts?: {
            consumedByEventId?: string;
            runId: string;
            state: string;
          }[];
          pendingInputs: {
            items: {
              acceptedAt: number;
              id: string;
              message: Message;
              runId: string;
              state: string;
            }[];
            total: number;
          };
          sessionInfo: SessionInfo;
        } & (
          | {
              kind: string;
              messages: DeltaItem[];
            }
          | {
              backgroundRuns?: {
                runId: string;
                startedAt: number | null;
                title: string | null;
              }[];
              defaults: {
                contextTokens: number;
                model: string;
                modelProvider: string;
                thinkingDefault: ThinkingLevel;
                thinkingLevels: {
                  id: ThinkingLevel;
                  label: ThinkingLevel;
                }[];
              };
              hasMore: boolean;
              messages: Message[];
              nextOffset?: number;
              offset?: number;
              sessionId?: string;
              sessionKey: string;
              totalMessages: number;
            }
        ));
  };
  "chat.message.get": {
    params: {
      agentId?: string | null;
      maxChars?: number | null;
      messageId: string;
      sessionKey: string;
    };
    result: {
      message?: Message;
      ok: boolean;
      unavailableReason?: string;
    };
  };
  "chat.attachment.get": {
    params: {
      attachmentId: string;
    };
    result: {
      content?: string;
      mimeType?: string;
      ok: boolean;
      unavailableReason?: string;
    };
  };
  "markdown.render": {
    params: {
      streaming?: boolean;
      texts: string[];
    };
    result: {
      rendered: {
        html: string;
        tail?: string;
        tailHtml?: string;
      }[];
    };
  };
  "markdown.highlight": {
    params: {
      code: string;
      language: string;
    };
    result: {
      stretches: [number, string][];
    };
  };
  "chat.background.get": {
    params: {
      agentId?: string | null;
      runId: string;
      sessionKey: string;
    };
    result: {
      errorMessage?: string;
      ok: boolean;
      output?: string;
      state?: string;
      unavailableReason?: string;
    };
  };
  "sessions.search": {
    params: {
      agentId?: string | null;
      limit?: number | null;
      query: string;
    };
    result: {
      indexing: boolean;
      results: {
        matches: [number, number][];
        messageId: string;
        role: string;
        score: number;
        sessionId: string;
        sessionKey: string;
        snippet: string;
        timestamp: number | null;
      }[];
      sessions: SessionInfo[];
      truncated: boolean;
    };
  };
  "sessions.list": {
    params: {
      activeMinutes?: number | null;
      activeOnly?: boolean | null;
      agentId?: string | null;
      archived?: (boolean | "all") | null;
      boardFace?: string | null;
      group?: string | null;
      hasBoard?: boolean | null;
      label?: string | null;
      limit?: number | null;
      offset?: number | null;
      pinned?: boolean | null;
      projectId?: unknown;
      search?: string | null;
      spawnedBy?: unknown;
    };
    result: {
      count: number;
      defaults: {
        contextTokens: number;
        model: string;
        modelProvider: string;
        thinkingDefault: ThinkingLevel;
        thinkingLevels: {
          id: ThinkingLevel;
          label: ThinkingLevel;
        }[];
      };
      hasMore: boolean;
      limitApplied: number;
      nextOffset: number | null;
      offset: number;
      sessions: SessionInfo[];
      totalCount: number;
      ts: number;
    };
  };
  "sessions.resolve": {
    params: {
      agentId?: string | null;
      allowMissing?: boolean | null;
      key?: string | null;
      label?: string | null;
      reference?: {
        key: string;
      } | null;
      shortId?: string | null;
    };
    result:
      | {
          agentId: string;
          displayName?: string;
          key: string;
          ok: boolean;
        }
      | {
          candidates?: {
            agentId: string;
            displayName?: string;
            key: string;
          }[];
          ok: boolean;
        };
  };
  "sessions.describe": {
    params: {
      agentId?: string | null;
      key: string;
    };
    result: {
      session: SessionInfo | null;
    };
  };
  "sessions.create": {
    params: {
      agentId?: string | null;
      attachments?:
        | {
            content?: string | null;
            fileName?: string | null;
            id?: string | null;
            mimeType?: string | null;
          }[]
        | null;
      fork?: boolean | null;
      idempotencyKey?: string | null;
      incognito?: boolean | null;
      key?: string | null;
      label?: string | null;
      message?: string | null;
      model?: string | null;
      permissionMode?: string | null;
      thinkingLevel?: "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "adaptive" | "max" | null;
      toolOverrides?: {
        /**
         * Any value, where only its presence matters.
         */
        [k: string]: {
          [k: string]: unknown;
        };
      } | null;
    };
    result: {
      entry: {
        label?: string;
        model?: string;
        sendPolicy?: SendPolicy;
        sessionId: string;
        thinkingLevel?: ThinkingLevel;
        updatedAt: number;
        verboseLevel?: string;
      };
      key: string;
      ok: boolean;
      runError?: ErrorShape;
      runId?: string;
      runStarted?: boolean;
      sessionId: string;
    };
  };
  "sessions.patch": {
    params: {
      agentId?: string | null;
      archived?: boolean | null;
      execAsk?: string | null;
      execSecurity?: string | null;
      expectedSessionId?: string | null;
      inheritedToolAllow?: unknown;
      inheritedToolDeny?: unknown;
      key: string;
      label?: string | null;
      model?: string | null;
      permissionMode?: string | null;
      pinned?: boolean | null;
      sendPolicy?: "allow" | "deny" | null;
      thinkingLevel?: "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "adaptive" | "max" | null;
      toolOverrides?: {
        /**
         * Any value, where only its presence matters.
         */
        [k: string]: {
          [k: string]: unknown;
        };
      } | null;
      unread?: boolean | null;
      verboseLevel?: string | null;
    };
    result: {
      entry: {
        label?: string;
        model?: string;
        sendPolicy?: SendPolicy;
        sessionId: string;
        thinkingLevel?: ThinkingLevel;
        updatedAt: number;
        verboseLevel?: string;
      };
      key: string;
      ok: boolean;
      resolved: {
        model: string;
        modelProvider: string;
      };
    };
  };
  "sessions.abort": {
    params: {
      agentId?: string | null;
      key?: string | null;
      runId?: string | null;
    };
    result: {
      abortedRunId: string | null;
      ok: boolean;
      status: string;
    };
  };
  "sessions.reset": {
    params: {
      agentId?: string | null;
      expectedSessionId?: string | null;
      key: string;
    };
    result: {
      entry: {
        label?: string;
        model?: string;
        sendPolicy?: SendPolicy;
        sessionId: string;
        thinkingLevel?: ThinkingLevel;
        updatedAt: number;
        verboseLevel?: string;
      };
      key: string;
      ok: boolean;
    };
  };
  "sessions.delete": {
    params: {
      agentId?: string | null;
      archivedOnly?: boolean | null;
      deleteTranscript?: boolean | null;
      expectedSessionId?: string | null;
      key: string;
    };
    result: {
      /**
       * @maxItems 0
       */
      archived: [];
      deleted: boolean;
      key: string;
      ok: boolean;
    };
  };
  "sessions.subscribe": {
    params: {
      activeMinutes?: number | null;
      activeOnly?: boolean | null;
      agentId?: string | null;
      archived?: (boolean | "all") | null;
      boardFace?: string | null;
      group?: string | null;
      hasBoard?: boolean | null;
      label?: string | null;
      limit?: number | null;
      offset?: number | null;
      pinned?: boolean | null;
      projectId?: unknown;
      search?: string | null;
      spawnedBy?: unknown;
    };
    result: {
      subscribed: boolean;
    };
  };
  "sessions.messages.subscribe": {
    params: {
      agentId?: string | null;
      initialHistory?: {
        [k: string]: unknown;
      } | null;
      key: string;
      subscriptionId?: string | null;
    };
    result: {
      agentId: string;
      initialHistory?: {
        error?: ErrorShape;
        ok: boolean;
        payload?:
          | {
              kind: string;
            }
          | ({
              deltaCursor?: string;
              inFlightRun?: {
                runId: string;
                startedAt: number | null;
                text: string;
              };
              inputReceipts?: {
                consumedByEventId?: string;
                runId: string;
                state: string;
              }[];
              pendingInputs: {
                items: {
                  acceptedAt: number;
                  id: string;
                  message: Message;
                  runId: string;
                  state: string;
                }[];
                total: number;
              };
              sessionInfo: SessionInfo;
            } & (
              | {
                  kind: string;
                  messages: DeltaItem[];
                }
              | {
                  backgroundRuns?: {
                    runId: string;
                    startedAt: number | null;
                    title: string | null;
                  }[];
                  defaults: {
                    contextTokens: number;
                    model: string;
                    modelProvider: string;
                    thinkingDefault: ThinkingLevel;
                    thinkingLevels: {
                      id: ThinkingLevel;
                      label: ThinkingLevel;
                    }[];
                  };
                  hasMore: boolean;
                  messages: Message[];
                  nextOffset?: number;
                  offset?: number;
                  sessionId?: string;
                  sessionKey: string;
                  totalMessages: number;
                }
            ));
      };
      key: string;
      subscribed: boolean;
    };
  };
  "sessions.messages.unsubscribe": {
    params: {
      agentId?: string | null;
      key: string;
      subscriptionId?: string | null;
    };
    result: {
      key: string;
      subscribed: boolean;
    };
  };
  "sessions.rewind": {
    params: {
      agentId?: string | null;
      entryId: string;
      sessionKey: string;
    };
    result: {
      editorText: string;
    };
  };
  "sessions.fork": {
    params: {
      agentId?: string | null;
      entryId: string;
      sessionKey: string;
    };
    result: {
      editorText: string;
      sessionKey: string;
    };
  };
  "sessions.branches.list": {
    params: {
      agentId?: string | null;
      sessionKey: string;
    };
    result: {
      branches: {
        active: boolean;
        headline: string;
        leafEntryId: string;
        messageCount: number;
        updatedAt?: string;
      }[];
    };
  };
  "sessions.branches.switch": {
    params: {
      agentId?: string | null;
      leafEntryId: string;
      sessionKey: string;
    };
    result: Record<string, never>;
  };
  "sessions.compact": {
    params: {
      agentId?: string | null;
      key: string;
      maxLines?: number | null;
    };
    result: {
      compacted: boolean;
      key: string;
      ok: boolean;
      reason?: string;
      result?: {
        firstKeptEntryId: string;
        summary: string;
        tokensAfter: number;
        tokensBefore: number;
      };
    };
  };
  "sessions.compaction.list": {
    params: {
      agentId?: string | null;
      key: string;
    };
    result: {
      checkpoints: {
        checkpointId: string;
        createdAt: number;
        firstKeptEntryId: string;
        postCompaction: {
          entryId?: string;
          leafId?: string;
          sessionId: string;
        };
        preCompaction: {
          entryId?: string;
          leafId?: string;
          sessionId: string;
        };
        reason: CompactionReason;
        sessionId: string;
        sessionKey: string;
        summary: string;
        tokensAfter: number;
        tokensBefore: number;
      }[];
      key: string;
      ok: boolean;
    };
  };
  "sessions.compaction.branch": {
    params: {
      agentId?: string | null;
      checkpointId: string;
      key: string;
    };
    result: {
      checkpoint: {
        checkpointId: string;
        createdAt: number;
        firstKeptEntryId: string;
        postCompaction: {
          entryId?: string;
          leafId?: string;
          sessionId: string;
        };
        preCompaction: {
          entryId?: string;
          leafId?: string;
          sessionId: string;
        };
        reason: CompactionReason;
        sessionId: string;
        sessionKey: string;
        summary: string;
        tokensAfter: number;
        tokensBefore: number;
      } | null;
      entry: {
        label?: string;
        model?: string;
        sendPolicy?: SendPolicy;
        sessionId: string;
        thinkingLevel?: ThinkingLevel;
        updatedAt: number;
        verboseLevel?: string;
      };
      key: string;
      ok: boolean;
      sessionId: string;
      sourceKey: string;
    };
  };
  "sessions.compaction.restore": {
    params: {
      agentId?: string | null;
      checkpointId: string;
      key: string;
    };
    result: {
      checkpoint: {
        checkpointId: string;
        createdAt: number;
        firstKeptEntryId: string;
        postCompaction: {
          entryId?: string;
          leafId?: string;
          sessionId: string;
        };
        preCompaction: {
          entryId?: string;
          leafId?: string;
          sessionId: string;
        };
        reason: CompactionReason;
        sessionId: string;
        sessionKey: string;
        summary: string;
        tokensAfter: number;
        tokensBefore: number;
      } | null;
      entry: {
        label?: string;
        model?: string;
        sendPolicy?: SendPolicy;
        sessionId: string;
        thinkingLevel?: ThinkingLevel;
        updatedAt: number;
        verboseLevel?: string;
      };
      key: string;
      ok: boolean;
      sessionId: string;
    };
  };
}
export interface Identity {
  emoji?: string;
  name?: string;
}
export interface Needs {
  anyBins: string[];
  bins: string[];
  config: string[];
  env: string[];
  os: string[];
}
export interface StoredAuditRecord {
  action: string;
  actor: string;
  actorTenant: Tenant;
  at: number;
  details?: unknown;
  id: number;
  sessionKey?: string;
  tenant: Tenant;
}
export interface DailyUsage {
  cacheRead: number;
  cacheWrite: number;
  calls: number;
  cost: number;
  estimated: number;
  input: number;
  model: string;
  output: number;
  unpricedCalls: number;
}
export interface ModelDay {
  calls: number;
  cost: number;
  date: string;
  model: string;
  totalTokens: number;
  unpricedCalls: number;
}
export interface TenantSpend {
  cost: number;
  tenant: string;
}
export interface ListedUser {
  disabled: boolean;
  disabledAt?: number;
  email?: string;
  firstSeenAt?: number;
  formerTenant?: string;
  groups: string[];
  id: string;
  lastSeenAt?: number;
  name: string;
  tenant: string;
}
export interface Approval {
  approvalKind: string;
  createdAtMs: number;
  expiresAtMs: number;
  id: string;
  request: ApprovalRequest;
}
export interface ApprovalRequest {
  agentId: string;
  /**
   * @minItems 3
   * @maxItems 3
   */
  allowedDecisions: [Choice, Choice, Choice];
  ask: ExecAsk | null;
  background: boolean;
  command: string;
  cwd: null;
  host: string;
  resolvedPath: null;
  runId: string;
  security: ExecSecurity | null;
  sessionKey: string;
  tool: string;
  toolCallId: string;
}
export interface SessionInfo {
  activeLeafEntryId: string | null;
  activeRunIds?: string[];
  agentId: string;
  archived?: boolean;
  contextTokens?: number;
  createdBy?: string;
  derivedTitle?: string;
  displayName?: string;
  hasActiveRun: boolean;
  inputTokens?: number;
  key: string;
  kind: string;
  label?: string;
  lastRunError?: string;
  model?: string;
  modelProvider?: string;
  outputTokens?: number;
  pinned?: boolean;
  sendPolicy?: SendPolicy;
  sessionId?: string;
  status?: string;
  stoppableRunIds?: string[];
  thinkingDefault?: ThinkingLevel;
  thinkingLevel?: ThinkingLevel;
  thinkingLevels?: {
    id: ThinkingLevel;
    label: ThinkingLevel;
  }[];
  totalTokens?: number;
  unread?: boolean;
  unreadBy?: string[];
  updatedAt?: number;
  verboseLevel?: string;
}
export interface SessionMessage {
  message: Message;
  messageId: string;
  messageSeq: number;
  session: SessionInfo;
  sessionKey: string;
}

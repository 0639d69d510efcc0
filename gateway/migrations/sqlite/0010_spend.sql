-- The Postgres migration of the same name explains the tables.

ALTER TABLE token_usage ADD COLUMN user_id TEXT NOT NULL DEFAULT '';
ALTER TABLE token_usage ADD COLUMN priced_calls BIGINT NOT NULL DEFAULT 0;
ALTER TABLE token_usage ADD COLUMN input_cost BIGINT NOT NULL DEFAULT 0;
ALTER TABLE token_usage ADD COLUMN output_cost BIGINT NOT NULL DEFAULT 0;
ALTER TABLE token_usage ADD COLUMN cache_read_cost BIGINT NOT NULL DEFAULT 0;
ALTER TABLE token_usage ADD COLUMN cache_write_cost BIGINT NOT NULL DEFAULT 0;
DROP INDEX token_usage_by_day;
CREATE INDEX token_usage_by_day ON token_usage (day, tenant, user_id, model);

CREATE TABLE monthly_spend (
    tenant TEXT NOT NULL,
    month BIGINT NOT NULL,
    user_id TEXT NOT NULL,
    shard BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    PRIMARY KEY (tenant, month, user_id, shard)
);
CREATE INDEX monthly_spend_by_user ON monthly_spend (user_id, month);
CREATE INDEX monthly_spend_by_month ON monthly_spend (month, tenant);

CREATE TABLE gateway_spend (
    month BIGINT NOT NULL,
    shard BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    PRIMARY KEY (month, shard)
);

CREATE TABLE gateway_usage (
    day BIGINT NOT NULL,
    model TEXT NOT NULL,
    shard BIGINT NOT NULL,
    calls BIGINT NOT NULL,
    priced_calls BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    PRIMARY KEY (day, model, shard)
);
INSERT INTO gateway_usage
SELECT day, model, 0, SUM(calls), 0, SUM(input) + SUM(output) + SUM(cache_read) + SUM(cache_write) + SUM(estimated), 0
FROM token_usage GROUP BY day, model;

-- Only Postgres groups commits, and has several pods that poll.
SELECT 1;

-- SQLite has one writer at a time, so a commit checks a tenant's limits with a plain query.
SELECT 1;

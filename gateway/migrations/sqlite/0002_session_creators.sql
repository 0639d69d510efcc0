-- An existing session belongs to the user who started its first run. A run of the shared secret
-- names a device or a connection, which owns no session. A tenant that is named after its one user
-- needs no creators.

UPDATE sessions SET details = '{"createdBy":' || json_quote(first.owner) || ',' || substr(details, 2)
FROM runs AS first
WHERE first.id IN (SELECT MIN(id) FROM runs GROUP BY session) AND first.session = sessions.id
    AND first.owner NOT LIKE 'device:%' AND first.owner NOT LIKE 'connection:%' AND first.owner <> sessions.tenant
    AND details LIKE '{"%' AND details NOT LIKE '%"createdBy":%';

-- accounts.db as version 1 wrote it. Later releases must keep opening it.
BEGIN TRANSACTION;
CREATE TABLE secrets (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest BLOB NOT NULL UNIQUE,
    kind TEXT NOT NULL CHECK (kind IN ('session', 'token', 'sign-in', 'invitation', 'first-operator')),
    user TEXT COLLATE NOCASE REFERENCES users ON DELETE CASCADE,
    label TEXT NOT NULL,
    created_s INTEGER NOT NULL,
    expires_s INTEGER
);
INSERT INTO "secrets" VALUES(1,X'CA479DA7372AA56244EB3CCC52E8F2AB1B380AAB278126009C67FE0FA8F9CEF5','token','chief','sample',1798896843,NULL);
CREATE TABLE users (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    role TEXT NOT NULL CHECK (role IN ('viewer', 'operator')),
    password_hash TEXT
);
INSERT INTO "users" VALUES('chief','operator','$argon2id$v=19$m=19456,t=2,p=1$7eOx9Ry1IjihJWTWOYbU+Q$NAzwpE6FxdvCFCx3r+h1Ib0UwrO4jyEqtoAOvUhvEdc');
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('secrets',1);
COMMIT;
PRAGMA user_version = 1;

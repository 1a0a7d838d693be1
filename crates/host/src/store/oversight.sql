-- Requests pending approval by the host's owner. `number` is never reused.
CREATE TABLE IF NOT EXISTS approvals (number INTEGER PRIMARY KEY AUTOINCREMENT, record BLOB NOT NULL);

-- The audit log. `serial` is a sequence number per `owner` and `event`. `at` is in milliseconds.
CREATE TABLE IF NOT EXISTS audit (
    position INTEGER PRIMARY KEY,
    owner TEXT NOT NULL,
    event TEXT NOT NULL,
    serial INTEGER NOT NULL,
    at INTEGER NOT NULL,
    agent TEXT NOT NULL,
    detail TEXT NOT NULL,
    UNIQUE (owner, event, serial)
);

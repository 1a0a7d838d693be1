-- The protocol's records. All of `records` is loaded at startup; `blobs` only on demand.
CREATE TABLE records (key BLOB PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE blobs (key BLOB PRIMARY KEY, value BLOB NOT NULL);

-- The state of resident agents. `part` 0 is an image, and later parts are its journal.
CREATE TABLE states (
    agent TEXT NOT NULL,
    part INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (agent, part)
);

-- Quarantined states that could not be resumed, kept for debugging. `at` is Unix time in seconds.
CREATE TABLE set_aside (
    agent TEXT NOT NULL,
    at INTEGER NOT NULL,
    reason TEXT NOT NULL,
    part INTEGER NOT NULL,
    bytes BLOB NOT NULL
);

-- The output, from any host, of the agents that were launched on this host.
CREATE TABLE log (
    position INTEGER PRIMARY KEY,
    root TEXT NOT NULL,
    agent TEXT NOT NULL,
    is_error INTEGER NOT NULL,
    is_foreign INTEGER NOT NULL,
    bytes BLOB NOT NULL
);
CREATE INDEX log_by_root ON log (root);

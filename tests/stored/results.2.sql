-- A study's results of format 2. Every later version of umlrl must open it, so it is never
-- written again.
PRAGMA application_id = 1970105427;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE csv_files (
    content_hash TEXT PRIMARY KEY);
INSERT INTO "csv_files" VALUES('59033529fbf516f5bbd0402a8f9382b4');
CREATE TABLE trials (
    key TEXT PRIMARY KEY, -- a hash of all that the result depends on
    trial TEXT NOT NULL,  -- JSON, for people: model, function, parameters, arguments
    result TEXT NOT NULL, -- JSON
    checksum INTEGER NOT NULL);
INSERT INTO "trials" VALUES('11111111111111111111111111111111','{"model": "Tank", "function": "train_and_grade", "parameters": {}, "arguments": {"seed": 0}}','{"value": -4.25, "stopped": "steps"}',1436482834);
INSERT INTO "trials" VALUES('22222222222222222222222222222222','{"model": "Tank", "function": "train_and_grade", "parameters": {}, "arguments": {"seed": 1}}','{"value": -4.5, "stopped": "steps"}',3902342193);
COMMIT;

-- A knowledge base of format 1, for the fuse box of control/cases.py with no deliveries.
-- Every later version of umlrl must open it, so it is never written again.
PRAGMA application_id = 1431456578;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE contexts (
    version INTEGER NOT NULL REFERENCES versions,
    context TEXT NOT NULL,
    action TEXT,                   -- NULL: no safe configuration can be reached
    q_values TEXT NOT NULL,        -- JSON: number, value and tries of each action in turn
    checksum INTEGER NOT NULL,
    UNIQUE (version, context));
INSERT INTO "contexts" VALUES(1,'[1,0,0]',NULL,'[]',2016346237);
INSERT INTO "contexts" VALUES(1,'[1,0,2]','box.replace()','[0,-10,13,1,8.6156269,20,2,-50,12]',2609189430);
INSERT INTO "contexts" VALUES(1,'[1,0,1]','box.replace()','[0,-10,12,1,9.9778859,13,2,-50,14]',383379856);
CREATE TABLE versions (
    id INTEGER PRIMARY KEY,
    made_for TEXT NOT NULL UNIQUE, -- a hash of the model and its parameters
    names TEXT NOT NULL,           -- JSON: model, binned, variables, actions
    checksum INTEGER NOT NULL);
INSERT INTO "versions" VALUES(1,'fe82e7a007446fa632b5cc1ac33af746','{"model": "Fuse", "binned": false, "variables": {"box.blown": {"kind": "boolean", "low": null, "high": null, "edge": null, "bins": null, "names": [], "codes": [], "optional": false, "ordered": false}, "box.burnt": {"kind": "boolean", "low": null, "high": null, "edge": null, "bins": null, "names": [], "codes": [], "optional": false, "ordered": false}, "box.spares": {"kind": "integer", "low": 0, "high": 2, "edge": null, "bins": null, "names": [], "codes": [], "optional": false, "ordered": false}}, "actions": ["noAction", "box.replace()", "box.bridge()"]}',1089962011);
COMMIT;

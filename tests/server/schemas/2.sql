CREATE TABLE penchant_entries (number INTEGER NOT NULL, kind TEXT NOT NULL, user_id TEXT, item_id TEXT, rating
    DOUBLE, weight DOUBLE, time BIGINT, session_id TEXT, basket_id TEXT, event_type TEXT, attributes TEXT,
    replaced TEXT, writer TEXT, user_key BLOB, event_key BLOB, PRIMARY KEY (number), UNIQUE (event_key));
INSERT INTO "penchant_entries" VALUES(1, 'event', 'new', 'P001', NULL, 3.0, 1700000000000000000, 's1', 'b1',
    'purchase', NULL, NULL, 'd71f004ad74b9b63', X'7286AFCC1F7144F12DDADA2D55037807',
    X'A89CF239D1C64EEC15B7E0F7E7C2C2EE');
INSERT INTO "penchant_entries" VALUES(2, 'click', 'new', 'P002', NULL, NULL, 1700000001000000000, 's1', NULL,
    'click', NULL, NULL, 'd71f004ad74b9b63', X'7286AFCC1F7144F12DDADA2D55037807', NULL);
INSERT INTO "penchant_entries" VALUES(3, 'impression', NULL, 'P002', NULL, NULL, 1700000002000000000, NULL,
    NULL, NULL, NULL, NULL, 'd71f004ad74b9b63', NULL, NULL);
INSERT INTO "penchant_entries" VALUES(4, 'item', NULL, 'P001', NULL, NULL, 1700000003000000000, NULL, NULL,
    NULL, '{"price": 1.25}', NULL, 'd71f004ad74b9b63', NULL, NULL);
INSERT INTO "penchant_entries" VALUES(5, 'event', NULL, 'P003', NULL, NULL, 1700000004000000000, 's2', NULL,
    'view', NULL, NULL, 'd71f004ad74b9b63', NULL, NULL);
INSERT INTO "penchant_entries" VALUES(6, 'erased', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
    'd71f004ad74b9b63', NULL, X'EC9E560C5C7C57928C125C181514B0E4');
INSERT INTO "penchant_entries" VALUES(7, 'forget', NULL, NULL, NULL, NULL, 1700000006000000000, NULL, NULL,
    NULL, NULL, NULL, 'd71f004ad74b9b63', X'59CD3E99C6BA98BEE32CD915C6D84546', NULL);
CREATE TABLE penchant_state (version INTEGER NOT NULL, store_id TEXT NOT NULL, head BIGINT NOT NULL, writer
    TEXT);
INSERT INTO "penchant_state" VALUES(2, '0faadc38e84313f9', 7, 'd71f004ad74b9b63');
CREATE TABLE penchant_writers (writer TEXT NOT NULL, first BIGINT NOT NULL, last BIGINT NOT NULL, PRIMARY KEY
    (writer));
INSERT INTO "penchant_writers" VALUES('d71f004ad74b9b63', 1, 7);
CREATE INDEX ix_penchant_entries_user_key ON penchant_entries (user_key);

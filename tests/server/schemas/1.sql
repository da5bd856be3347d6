CREATE TABLE penchant_state (version INTEGER NOT NULL, store_id TEXT NOT NULL, head BIGINT NOT NULL);
CREATE TABLE penchant_entries (
    number INTEGER NOT NULL PRIMARY KEY, kind TEXT NOT NULL, user_id TEXT, item_id TEXT, rating DOUBLE,
    weight DOUBLE, time BIGINT, event_id TEXT UNIQUE, attributes TEXT
);
CREATE INDEX ix_penchant_entries_user_id ON penchant_entries (user_id);
INSERT INTO penchant_state VALUES (1, '00112233aabbccdd', 7);
INSERT INTO penchant_entries VALUES
    (1, 'event', 'new', 'P001', NULL, 3.0, 1700000000000000000, 'a', NULL),
    (2, 'click', 'new', 'P002', NULL, NULL, 1700000001000000000, NULL, NULL),
    (3, 'impression', NULL, 'P002', NULL, NULL, 1700000002000000000, NULL, NULL),
    (4, 'item', NULL, 'P001', NULL, NULL, 1700000003000000000, NULL, '{"price": 1.25}'),
    (6, 'erased', NULL, NULL, NULL, NULL, NULL, 'b', NULL),
    (7, 'forget', 'C0003', NULL, NULL, NULL, 1700000004000000000, NULL, NULL);

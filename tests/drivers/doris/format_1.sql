-- What hybridsearcher 0.3.0 sent to make and fill a table.
CREATE TABLE `test`.`old` (
  `id` VARCHAR(512) NOT NULL,
  `title` STRING NULL,
  `body` STRING NULL,
  `_hs_terms_body` STRING NULL,
  `vec` ARRAY<FLOAT> NOT NULL,
  `_hs_unit_vec` ARRAY<FLOAT> NOT NULL,
  `seen` DATETIME(6) NULL,
  `_hs_field_4` BOOLEAN NULL,
  `meta__shelf` STRING NULL,
  `_hs_rest` STRING NULL,
  INDEX idx_1 (`title`) USING INVERTED PROPERTIES('parser' = 'unicode', 'stopwords' = 'none', 'lower_case' = 'true', 'support_phrase' = 'true'),
  INDEX idx_3 (`_hs_terms_body`) USING INVERTED PROPERTIES('parser' = 'english', 'lower_case' = 'true', 'support_phrase' = 'true'),
  INDEX idx_5 (`_hs_unit_vec`) USING ANN PROPERTIES('index_type' = 'hnsw', 'metric_type' = 'inner_product', 'dim' = '2'),
  INDEX idx_6 (`seen`) USING INVERTED,
  INDEX idx_7 (`_hs_field_4`) USING INVERTED,
  INDEX idx_8 (`meta__shelf`) USING INVERTED
) ENGINE=OLAP
UNIQUE KEY(`id`)
COMMENT 'hybridsearcher schema eyJmb3JtYXQiOjEsImlkX3R5cGUiOiJzdHIiLCJmaWVsZHMiOnsidGl0bGUiOnsia2luZCI6InRleHQifSwiYm9keSI6eyJraW5kIjoidGV4dCIsImxhbmd1YWdlIjoiZW4ifSwidmVjIjp7ImtpbmQiOiJkZW5zZSIsImRpbSI6MiwibWV0cmljIjoiY29zaW5lIn0sInNlZW4iOnsia2luZCI6ImRhdGV0aW1lIn0sImluIHN0b2NrIjp7ImtpbmQiOiJib29sIn0sIm1ldGEiOnsia2luZCI6Im9iamVjdCIsImZpZWxkcyI6eyJzaGVsZiI6eyJraW5kIjoic3RyIn19fX19'
DISTRIBUTED BY HASH(`id`) BUCKETS 1 PROPERTIES('enable_unique_key_merge_on_write' = 'true');
INSERT INTO `test`.`old` (`id`, `title`, `body`, `vec`, `seen`, `_hs_field_4`, `meta__shelf`, `_hs_unit_vec`, `_hs_terms_body`, `_hs_rest`) VALUES ('a', 'Running shoes', 'The fox runs home', CAST('[3.0,4.0]' AS ARRAY<FLOAT>), CAST('2024-05-01 00:00:00.000000' AS DATETIME(6)), TRUE, 'top', CAST('[0.6,0.8]' AS ARRAY<FLOAT>), 'the fox run home', '{"meta":{"team":"red"}}'),
('b', 'Shoes for running', NULL, CAST('[1.0,0.0]' AS ARRAY<FLOAT>), NULL, NULL, NULL, CAST('[1.0,0.0]' AS ARRAY<FLOAT>), NULL, '{"body":null,"meta":{"team":"blue"}}'),
('c', 'Algodón', 'A runway', CAST('[0.0,1.0]' AS ARRAY<FLOAT>), NULL, NULL, NULL, CAST('[0.0,1.0]' AS ARRAY<FLOAT>), 'a runway', NULL);

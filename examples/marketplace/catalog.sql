-- Three sellers. The lamp is sold out, and the anvil is over the 70 pounds that USPS takes.
INSERT INTO sellers VALUES
    ('forge', '{"company": "Forge", "street1": "3 Mill Rd", "city": "Erie", "state": "PA", "zip": "16501", "country": "US"}'),
    ('lights', '{"company": "Lights", "street1": "9 Bay St", "city": "Tampa", "state": "FL", "zip": "33602", "country": "US"}'),
    ('pottery', '{"company": "Pottery", "street1": "5 Kiln Ln", "city": "Taos", "state": "NM", "zip": "87571", "country": "US"}');

INSERT INTO products VALUES
    ('ANVIL', 'forge', 32000, 1600), ('LAMP', 'lights', 8900, 70), ('MUG', 'pottery', 2400, 14), ('BOWL', 'pottery', 3100, 20);

CREATE TABLE opening_stock (sku, on_hand) AS VALUES ('ANVIL', 4), ('LAMP', 0), ('MUG', 10), ('BOWL', 10);
SELECT saga_set_stock(sku, on_hand) FROM opening_stock;

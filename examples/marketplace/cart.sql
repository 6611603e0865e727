BEGIN;
INSERT INTO carts (id, address, payment_method)
VALUES (1, '{"name": "Maya Chen", "street1": "12 Elm St", "city": "Portland", "state": "OR", "zip": "97205", "country": "US"}',
        'pm_card_visa');
INSERT INTO cart_lines VALUES (1, 'ANVIL', 1), (1, 'LAMP', 1), (1, 'MUG', 2), (1, 'BOWL', 1);
SELECT * FROM check_out(1);
COMMIT;

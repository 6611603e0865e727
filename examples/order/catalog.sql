-- What the shop sells. The last product and the last coupon are scarce, and the calendar is not out yet.
CREATE TEMPORARY TABLE catalog (sku, name, weight_oz, won, cents, stock) AS VALUES
    ('TEA-JEJU-100', '제주 녹차 100g', 5, 18000, 1399, 500),
    ('TEA-YUJA-500', '고흥 유자차 500g', 24, 12500, 999, 500),
    ('MUG-CELADON', '청자 머그', 14, 32000, 2450, 500),
    ('NOTE-HANJI-A5', '한지 노트 A5', 7, 9800, 750, 500),
    ('SPOON-BRASS-2', '유기 수저 2벌', 11, 68000, 5200, 500),
    ('CLOTH-BOJAGI', '조각 보자기', 4, 45000, 3499, 500),
    ('CALENDAR-MINHWA', '민화 달력', 12, 22000, 1699, 500),
    ('JAR-MOON-LTD', '달항아리 (한정판)', 64, 240000, 18500, 3);

INSERT INTO products SELECT sku, name, weight_oz FROM catalog;
UPDATE products SET release_at = now() + '30 days' WHERE sku = 'CALENDAR-MINHWA';
INSERT INTO prices SELECT sku, 'KRW', won FROM catalog UNION ALL SELECT sku, 'USD', cents FROM catalog;
SELECT saga_restock(sku, stock) FROM catalog;

INSERT INTO coupons VALUES ('WELCOME10', 10, 1000), ('CHUSEOK30', 30, 12);

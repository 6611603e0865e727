SELECT saga_id, status
FROM (VALUES ('BK-1001', '김민준',       'ICN-NRT', 'Shinjuku', 'gold',     890000),
             ('BK-1002', '이서연',       'ICN-NRT', 'Shinjuku', 'student',  890000), -- over the card's limit
             ('BK-1003', 'Siobhán O''Neill', 'ICN-NRT', 'Ginza', 'gold',   1450000), -- the hotel is full
             ('BK-1004', '박지호',       'ICN-CDG', 'Shinjuku', 'gold',    2100000), -- so is the flight
             ('BK-1005', '최하은',       'ICN-NRT', 'Shinjuku', 'student',  290000))
         AS booking (id, traveller, flight, hotel, card, amount),
     saga_start('tour', id, to_jsonb(booking) - 'id');

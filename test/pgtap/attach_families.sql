-- Tables that are attached to a parent and to its children.
\ir include/business.sql

SELECT saga_define('room', '{"steps": [{"name": "book", "queue": "hotels", "undo": "cancel"}]}') \gset
CREATE FUNCTION define_trip(name text, patch jsonb = '{}') RETURNS int
RETURN saga_define(name, jsonb_build_object('deadline', '1 hour', 'steps', jsonb_build_array(
    '{"name": "rooms", "saga": "room", "each": "$.input.rooms"}' || patch,
    '{"name": "ticket", "queue": "flights", "args": {}, "on_reject": {"wait": "10 minutes"}}'::jsonb
        || CASE WHEN patch ? 'pivot' THEN '{}' ELSE '{"pivot": true}' END::jsonb)));

CREATE TYPE room_state AS ENUM ('ACCEPTED', 'BOOK_PENDING', 'BOOK_UNKNOWN', 'COMPENSATING', 'NEEDS_REVIEW', 'COMPLETED', 'CANCELLED');
CREATE TABLE rooms (id text PRIMARY KEY, state room_state);
CREATE TABLE badges (id text PRIMARY KEY, label text CHECK (label <> 'wrong'));
CREATE FUNCTION attach_rooms() RETURNS void RETURN saga_attach('rooms', 'room', 'id', 'state');

SELECT lives_ok('SELECT attach_rooms()', 'a definition that is no child needs no AWAITING_PARENT');
SELECT lives_ok($$SELECT define_trip('quick', '{"pivot": true}'), attach_rooms()$$, 'nor does a child of a pivot');
SELECT throws_ok($$SELECT saga_attach('badges', 'room', 'id', 'label', '{"AWAITING_PARENT": "wrong"}')$$, '23514', NULL,
                 'a map''s value for it is tried');
SELECT lives_ok($$SELECT saga_attach('badges', 'room', 'id', 'label', '{"AWAITING_PARENT": "reserved"}')$$,
                'and may be given before there is a parent');
SELECT throws_like($$SELECT define_trip('trip')$$, '%room_state: "AWAITING_PARENT"', 'a parent is refused if its child could not stand by');
SELECT saga_detach('rooms', 'room'), define_trip('trip') \gset
SELECT throws_like('SELECT attach_rooms()', '%room_state: "AWAITING_PARENT"', 'and so is the table, once there is such a parent');
ALTER TYPE room_state ADD VALUE 'AWAITING_PARENT';
SELECT lives_ok('SELECT attach_rooms()', 'until it has the state');

CREATE TABLE trips (id text PRIMARY KEY, state text CONSTRAINT known CHECK (state <> 'TICKET_REJECTED'));
SELECT throws_like($$SELECT saga_attach('trips', 'trip', 'id', 'state')$$, '%"TICKET_REJECTED" violates%', 'on_reject has a state too');
ALTER TABLE trips DROP CONSTRAINT known;
SELECT saga_attach('trips', 'trip', 'id', 'state') \gset

CREATE FUNCTION book(trip text) RETURNS void LANGUAGE sql AS $$
    INSERT INTO trips VALUES (trip);
    INSERT INTO rooms VALUES (trip || '~>rooms.0'), (trip || '~>rooms.1');
    SELECT saga_start('trip', trip, '{"rooms": [1, 2]}');
    SELECT report(trip || '~>rooms.' || n, 'book', 'succeeded') FROM generate_series(0, 1) n;
$$;
CREATE FUNCTION shown(trip text) RETURNS text
RETURN (SELECT string_agg(state, ' ' ORDER BY id COLLATE "C") FROM (TABLE trips UNION ALL SELECT id, state::text FROM rooms) r WHERE id ^@ trip);

SELECT book('a'), book('b'), book('c'), book('d') \gset
SELECT is(shown('a'), 'ACCEPTED AWAITING_PARENT AWAITING_PARENT', 'children show that they stand by');
SELECT report('a', 'ticket', 'rejected') \gset
SELECT is(shown('a'), 'TICKET_REJECTED AWAITING_PARENT AWAITING_PARENT', 'and the parent that it awaits an amendment');
SELECT saga_cancel('a') \gset
SELECT is(shown('a'), 'COMPENSATING COMPENSATING COMPENSATING', 'a parent''s cancel reaches their rows');
SELECT count(report('a~>rooms.' || n, 'book.undo', 'succeeded')) FROM generate_series(0, 1) n \gset
SELECT is(shown('a'), 'CANCELLED CANCELLED CANCELLED', 'and their last report the parent''s');

ALTER TABLE rooms ADD CONSTRAINT frozen CHECK (id <> 'c~>rooms.1' OR state = 'AWAITING_PARENT');
SELECT throws_ok($$SELECT report('c', 'ticket', 'succeeded')$$, '23514', NULL, 'a child''s row that refuses fails the parent''s call');
SELECT results_eq($$SELECT saga_id, disposition, reason ^@ 'the business row of saga "c~>rooms.1" refused state COMPLETED'
                    FROM saga_advance_many('[{"saga_id": "c", "command": "ticket", "outcome": "succeeded"},
                                             {"saga_id": "b", "command": "ticket", "outcome": "succeeded"},
                                             {"saga_id": "c~>rooms.0", "command": "book", "outcome": "succeeded"}]')$$,
                  $$VALUES ('c', 'refused', true), ('b', 'applied', NULL), ('c~>rooms.0', 'refused', true)$$,
                  'in a batch, only the elements of its family');
SELECT is(shown('b') || ', ' || shown('c'), 'COMPLETED COMPLETED COMPLETED, ACCEPTED AWAITING_PARENT AWAITING_PARENT', 'of which nothing is kept');

SET saga.time_shift = '61 minutes';
SET client_min_messages = error;
SELECT saga_sweep() \gset
SELECT is(shown('c') || ', ' || shown('d'), 'NEEDS_REVIEW AWAITING_PARENT AWAITING_PARENT, COMPENSATING COMPENSATING COMPENSATING',
          'the sweep sets that parent aside, and goes on');
SELECT results_eq('SELECT saga_id::text COLLATE "default", kind COLLATE "default" FROM saga_cases WHERE closed_at IS NULL', $$VALUES ('c', 'error')$$, 'with a case');
ALTER TABLE rooms DROP CONSTRAINT frozen;
SELECT saga_resolve('c', '*', 'retry', 'the constraint is gone'), saga_sweep() \gset
SELECT is(shown('c'), 'COMPENSATING COMPENSATING COMPENSATING', 'after which the family goes on');
SELECT ok(ok, 'every row shows its state') FROM saga_health WHERE check_name = 'attached';

SELECT * FROM finish();

-- A child reads as much beside 1,000 siblings as beside 10.
\ir include/shop.sql
\ir include/finished_sagas.sql
SELECT * FROM no_plan();

SELECT saga_define(name, '{"steps": [{"name": "book", "queue": "hotels", "undo": "cancel"}]}') FROM unnest('{hotel, hostel}'::text[]) name;
SELECT saga_define('tour', '{"steps": [{"name": "rooms", "saga": ["hotel", "hostel"], "each": "$.input.rooms"},
                                       {"name": "go", "wait": "1 minute"}]}');

CREATE FUNCTION costs(size int, OUT start numeric, OUT success numeric, OUT failure numeric, OUT rest numeric, OUT ending numeric)
LANGUAGE plpgsql AS $$
DECLARE
    id text := gen_random_uuid();
    report text := 'SELECT saga_advance(%L, ''book'', %L)';
BEGIN
    start := reads(format('SELECT saga_start(''tour'', %L, %L)', id,
                          (SELECT jsonb_build_object('rooms', jsonb_agg(n)) FROM generate_series(1, size) n))) / size;
    success := reads(format(report, id || '~>rooms.0', 'succeeded'));
    failure := reads(format(report, id || '~>rooms.1', 'rejected'));
    PERFORM saga_advance(id || '~>rooms.1-2', 'book', 'succeeded');
    rest := reads(format('SELECT saga_advance_many(%L)',
                         (SELECT jsonb_agg(jsonb_build_object('saga_id', id || '~>rooms.' || n, 'command', 'book', 'outcome', 'succeeded'))
                          FROM generate_series(2, size - 1) n))) / (size - 2);
    ending := reads(format('SELECT saga_advance(%L, ''go'', ''succeeded'')', id)) / size;
    ASSERT (SELECT count(*) FROM saga_instances WHERE parent_id = id AND status = 'COMPLETED') = size;
END $$;

SELECT costs(10);
CREATE TABLE small AS SELECT * FROM costs(10);
CREATE TABLE large AS SELECT * FROM costs(1000);
SELECT cmp_ok(large.success, '<=', small.success, 'a report') FROM small, large;
SELECT cmp_ok(large.failure, '<=', small.failure, 'one that starts the next alternative') FROM small, large;
SELECT cmp_ok(large.start, '<=', 1.5 * small.start + 1, 'its share of the start') FROM small, large;
SELECT cmp_ok(large.rest, '<=', 1.5 * small.rest, 'of the step''s result') FROM small, large;
SELECT cmp_ok(large.ending, '<=', 1.5 * small.ending, 'and of the parent''s decision') FROM small, large;

SELECT * FROM finish();

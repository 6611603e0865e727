# No saga holds up the rest: not by a lock, a slow function, its size or an error.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Saga::Test qw(:all sql);
use Test::More;

# Autovacuum would add to the WAL that is counted here.
my $node = start_node('main', conf => 'autovacuum = off');

sub states {
    my ($prefix) = @_;
    return sql(qq{SELECT string_agg(n || ' ' || state, ', ' ORDER BY state)
        FROM (SELECT state, count(*) AS n FROM saga_instances WHERE starts_with(saga_id, '$prefix') GROUP BY state) s});
}

sql(<<~'SQL');
    SELECT saga_define('timer', '{"publish": "orders", "steps": [{"name": "nap", "sleep": "1 ms"}]}');
    SELECT saga_define('asked', '{"steps": [{"name": "ok", "wait": "1 day"}]}');
    CREATE TABLE orders (id text PRIMARY KEY, state text, fault text, secret text DEFAULT 'kim@example.com');
    SELECT saga_attach('orders', 'timer', 'id', 'state', start_on_insert => true), saga_attach('orders', 'asked', 'id');
    INSERT INTO orders SELECT 'locked' || n FROM generate_series(1, 2500) n;
    INSERT INTO orders SELECT 'free' || n FROM generate_series(1, 50) n;
    SELECT saga_start('asked', 'ask' || n) FROM generate_series(1, 3) n;
    SQL

my $locker = start_program([ 'psql', '-Xc', q{BEGIN; SELECT FROM orders WHERE id ~ '^locked' FOR UPDATE;
    SELECT saga_assign('ask2', 'mina'); SELECT pg_sleep(300)} ], node_env($node));
eventually_is($node, q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'}, 1, '2,500 due rows are locked');
is(sql('SELECT saga_sweep(20)'), 20, 'saga_sweep gets past them');
sql(q{CALL saga_sweep_loop('1 ms')});
is(states('free'), '50 COMPLETED', 'and so does the loop');
cmp_ok(sql(q{SELECT pg_current_wal_insert_lsn() AS lsn \gset
    CALL saga_sweep_loop('2 seconds');
    SELECT pg_current_wal_insert_lsn() - :'lsn'}), '<', 50_000, 'which writes nothing for those that it passes over');

is( sql(q{SET saga.skip_locked = on; SET statement_timeout = '30 s';
        SELECT string_agg(disposition, ' ') FROM saga_advance_many((SELECT jsonb_agg(jsonb_build_object(
            'saga_id', 'ask' || n, 'command', 'ok', 'outcome', 'succeeded')) FROM generate_series(1, 4) n))}),
    'applied refused applied invalid', 'with saga.skip_locked a batch waits for no saga');
$locker->signal('INT');
$locker->finish;
poll('the timers', sub { sql(q{CALL saga_sweep_loop('1 ms')}); states('locked') !~ /ACCEPTED/ });
is(states('locked'), '2500 COMPLETED', 'the rest follow once they are free');

sql(<<~'SQL');
    CREATE FUNCTION slow(command jsonb) RETURNS jsonb LANGUAGE sql
    AS $$ SELECT pg_sleep((command #>> '{payload,seconds}')::float); SELECT '{}'::jsonb $$;
    SELECT saga_define('slow', '{"steps": [{"name": "nap", "sleep": "1 ms"},
        {"name": "work", "function": "public.slow", "undo": null, "retry": {"delay": "1 hour", "max_delay": "1 hour"}}]}');
    SELECT saga_start('slow', 'hung', '{"seconds": 300}');
    SELECT saga_start('timer', 'beside' || n) FROM generate_series(1, 20) n;
    SELECT pg_sleep(0.01);
    SET statement_timeout = '15 s';
    CALL saga_sweep_loop('1 ms');
    SQL
is(states('beside'), '20 COMPLETED', 'a function that outlasts statement_timeout does not end the sweep');
like(sql(q{SELECT state, data ->> 'message' FROM saga_instances JOIN saga_data USING (saga_id) WHERE saga_id = 'hung' AND kind = 'error'}),
    qr/^WORK_PENDING\|the sweep cancelled the function after/, 'it costs that saga an attempt');

sql(<<~'SQL');
    SELECT saga_start('slow', 'slow' || n, '{"seconds": 0.6}') FROM generate_series(1, 30) n;
    SELECT saga_start('timer', 'behind' || n) FROM generate_series(1, 20) n;
    SELECT pg_sleep(0.01);
    SELECT saga_sweep();
    SQL
is(states('behind'), '20 COMPLETED', 'timers go before slow functions');
like(states('slow'), qr/^2[89] ACCEPTED, [12] COMPLETED$/, 'which get a second of each sweep');
sql(q{SELECT saga_cancel(saga_id) FROM saga_instances WHERE NOT finished});

# Five sagas of 40 MB each.
sql(<<~'SQL');
    CREATE TABLE peak (bytes numeric);
    CREATE FUNCTION big(command jsonb) RETURNS jsonb LANGUAGE sql AS $$
        INSERT INTO public.peak SELECT sum(total_bytes) FROM pg_backend_memory_contexts;
        SELECT to_jsonb(repeat('x', 800000)) $$;
    SELECT saga_define('big', jsonb_build_object('steps', '[{"name": "nap", "sleep": "1 ms"}]'::jsonb || (
        SELECT jsonb_agg(jsonb_build_object('name', 'f' || n, 'function', 'public.big', 'undo', NULL)) FROM generate_series(1, 50) n)));
    SELECT saga_start('big', 'big' || n) FROM generate_series(1, 5) n;
    SQL
poll('the large sagas', sub { sql(q{CALL saga_sweep_loop('1 second')}); states('big') eq '5 COMPLETED' });
is(sql('SELECT count(*) FROM peak'), 250, 'large sagas finish, each function called once');
cmp_ok(sql('SELECT max(bytes) FROM peak'), '<', 32_000_000, 'within a budget of memory');

sql(<<~'SQL');
    CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF new.fault IS NOT NULL AND new.state = 'COMPLETED' THEN RAISE 'no' USING ERRCODE = new.fault, DETAIL = new; END IF;
        RETURN new;
    END $$;
    CREATE TRIGGER fail BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION fail();
    INSERT INTO orders (id, fault) VALUES ('passing1', '53100'), ('passing2', '53200'), ('passing3', '58030'),
                                          ('passing4', '08006'), ('lasting', '22012');
    SELECT pg_sleep(0.01);
    CALL saga_sweep_loop('1 ms');
    SELECT saga_sweep();
    SQL
is(states('passing'), '4 ACCEPTED', 'a full disk and its like halt no saga');
is(sql(q{SELECT saga_id, command FROM saga_cases WHERE closed_at IS NULL}), 'lasting|*', 'another error does');
is(sql(q{SELECT payload ->> 'state', payload ->> 'version' FROM saga_claim_events('{orders}', 10000) WHERE key = 'lasting'}),
    "ACCEPTED|1\nNEEDS_REVIEW|2", 'and that is published');
is(sql(q{SELECT state FROM orders WHERE id = 'lasting'}), 'NEEDS_REVIEW', 'and shown in its row');
sql(q{UPDATE orders SET fault = NULL; CALL saga_sweep_loop('1 ms')});
is(states('passing'), '4 COMPLETED', 'the others go on by themselves');

$node->psql('postgres', q{ALTER TABLE orders ADD CHECK (id <> 'logged' OR state <> 'CANCELLED');
    INSERT INTO orders VALUES ('logged'); SELECT saga_cancel('logged')});
my $log = slurp_file($node->logfile);
like($log, qr/violates check constraint/, 'a refusal is logged');
unlike($log, qr/kim\@example/, 'without its row');

done_testing();

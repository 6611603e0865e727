# A business row whose trigger refuses, refuses at the commit, or is slow, holds up only itself and is never quoted.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Saga::Test qw(:all);
use Test::More;

my $node = start_node('main', conf => 'autovacuum = off');

sub sql {
    my ($sql) = @_;
    my ($status, $out, $err) = $node->psql('postgres', $sql);
    return $status ? $err : $out;
}

sub states {
    my ($prefix) = @_;
    return sql(qq{SELECT string_agg(n || ' ' || state, ', ' ORDER BY state)
        FROM (SELECT state, count(*) AS n FROM saga_instances WHERE starts_with(saga_id, '$prefix') GROUP BY state) s});
}

# Twenty rows, of which the seventh has the fault.
sub add_rows {
    my ($prefix, $fault) = @_;
    return $node->safe_psql('postgres',
        "INSERT INTO orders (id, fault) SELECT '$prefix' || n, CASE n WHEN 7 THEN '$fault' END FROM generate_series(1, 20) n");
}

$node->safe_psql('postgres', <<~'SQL');
    CREATE ROLE clerk;
    SELECT saga_grant('clerk', 'worker');
    SELECT saga_define('asked', '{"steps": [{"name": "ok", "wait": "1 hour"}]}');
    CREATE TABLE orders (id text PRIMARY KEY, state text, fault text, email text DEFAULT 'kim' || '@example.com');
    SELECT saga_attach('orders', 'asked', 'id', 'state', start_on_insert => true);
    CREATE TABLE excused (id text);
    CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF new.state = 'ACCEPTED' THEN RETURN new; END IF;
        IF new.fault = 'slow' THEN PERFORM pg_sleep(300); END IF;
        IF new.fault = 'race' THEN RAISE '%', new USING ERRCODE = 'serialization_failure'; END IF;
        IF new.fault = 'reject' THEN PERFORM saga_reject(new::text); END IF;
        IF new.fault = tg_name AND new.id NOT IN (TABLE excused) THEN RAISE 'no: %', new; END IF;
        RETURN new;
    END $$;
    CREATE TRIGGER early BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION fail();
    CREATE CONSTRAINT TRIGGER late AFTER UPDATE OF state ON orders INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION fail();
    SQL

add_rows('many', 'late');
is( sql(q{SET ROLE clerk; SELECT disposition, count(*) FROM saga_advance_many((SELECT jsonb_agg(jsonb_build_object(
        'saga_id', 'many' || n, 'command', 'ok', 'outcome', 'succeeded')) FROM generate_series(1, 20) n)) GROUP BY 1 ORDER BY 1}),
    "applied|19\nrefused|1", 'a deferred constraint refuses one element of a batch');
is(states('many'), '1 ACCEPTED, 19 COMPLETED', 'and the others are committed');
my $error = sql(q{SET ROLE clerk; SELECT saga_advance('many7', 'ok', 'succeeded')});
like($error, qr/a trigger of table "orders" raised SQLSTATE P0001/, 'a single call fails');
unlike($error, qr/kim\@/, 'without the row');
like(sql(q{SELECT saga_cancel('many7')}), qr/DETAIL: +no: .*kim\@/, 'which only its readers get');
sql(q{UPDATE orders SET fault = NULL; SELECT saga_cancel('many7')});

sql(q{CREATE FUNCTION cancel_and_mend(key text) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        FOR key IN SELECT saga_id FROM saga_cancel(key) LOOP INSERT INTO excused VALUES (key); END LOOP;
    END $$});
for my $statements (q{BEGIN; SELECT saga_cancel('KEY'); INSERT INTO excused VALUES ('KEY'); COMMIT}, q{SELECT cancel_and_mend('KEY')},
    q{INSERT INTO excused SELECT saga_id FROM saga_cancel('KEY') RETURNING id})
{
    my $key = 'mended' . length $statements;
    sql(qq{INSERT INTO orders (id, fault) VALUES ('$key', 'late'); } . $statements =~ s/KEY/$key/gr);
    is(states($key), '1 CANCELLED', 'a caller that goes on may still satisfy the constraint');
}

# Each of these constraints refuses after the saga call has returned.
$node->safe_psql('postgres', <<~'SQL');
    GRANT SELECT ON excused TO clerk;
    CREATE TABLE audit (id text, state text, fault text, email text);
    CREATE CONSTRAINT TRIGGER audited AFTER INSERT ON audit INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION fail();
    CREATE TABLE mailed (email text UNIQUE INITIALLY DEFERRED);
    CREATE FUNCTION copy_row() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF new.fault = 'audited' THEN INSERT INTO audit VALUES (new.*); END IF;
        IF new.fault = 'twice' THEN INSERT INTO mailed VALUES (new.email), (new.email); END IF;
        RETURN new;
    END $$;
    CREATE TRIGGER copy_row AFTER UPDATE OF state ON orders FOR EACH ROW WHEN (new.state <> 'ACCEPTED') EXECUTE FUNCTION copy_row();
    CREATE TABLE own (note text UNIQUE INITIALLY DEFERRED);
    CREATE FUNCTION complain() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'my own words'; END $$;
    CREATE CONSTRAINT TRIGGER mine AFTER INSERT ON own INITIALLY DEFERRED FOR EACH ROW WHEN (new.note = 'bad') EXECUTE FUNCTION complain();
    INSERT INTO orders (id, fault) VALUES ('at_late', 'late'), ('at_audited', 'audited'), ('at_twice', 'twice'), ('at_none', NULL);
    SQL
for my $fault (qw(late audited twice)) {
    my $call = "saga_advance('at_$fault', 'ok', 'succeeded')";
    for my $role (qw(clerk NONE)) {
        for my $statements ("BEGIN; SELECT $call; COMMIT", "DO \$\$ BEGIN PERFORM $call; END \$\$",
            "DO \$\$ BEGIN PERFORM $call; COMMIT; END \$\$", "BEGIN; SELECT $call; SET CONSTRAINTS ALL IMMEDIATE")
        {
            $error = sql("SET ROLE $role; $statements");
            like($error, qr/raised SQLSTATE P0001|violates unique constraint/, "$role is refused: $statements");
            is($error =~ /kim\@/ ? 1 : 0, $role eq 'NONE' && $fault ne 'twice' ? 1 : 0, "and only a reader gets a trigger's message");
        }
    }
}
like( sql(q{SET ROLE clerk; DO $$ BEGIN PERFORM saga_advance('at_late', 'ok', 'succeeded'); SET CONSTRAINTS late IMMEDIATE;
        EXCEPTION WHEN OTHERS THEN RAISE 'caught %', SQLERRM; END $$}),
    qr/caught a trigger of table "orders" raised/, 'a handler does not get the row either');
like(sql(q{BEGIN; SELECT saga_cancel('at_none'); INSERT INTO own VALUES ('bad'); COMMIT}), qr/ERROR: +my own words/,
    "another table's trigger keeps its message");
like(sql(q{BEGIN; SELECT saga_cancel('at_none'); INSERT INTO own VALUES ('a'), ('a'); COMMIT}), qr/\(note\)=\(a\)/, 'and its key the detail');
like(sql(q{SELECT saga_cancel('at_none'); INSERT INTO audit VALUES ('next', 'x', 'audited')}), qr/ERROR: +no: \(next/,
    'as does the next transaction');
sql(q{DROP TRIGGER copy_row ON orders; UPDATE orders SET fault = NULL; SELECT saga_cancel(id) FROM orders WHERE id ~ '^at_'});

for my $sweep ('SELECT saga_sweep()', q{CALL saga_sweep_loop('1 ms')}) {
    for my $fault (qw(early late reject slow)) {
        my $prefix = substr($sweep, 0, 4) . $fault;
        add_rows($prefix, $fault);
        is(sql("SET saga.time_shift = '2 hours'; SET statement_timeout = '6 s'; $sweep; $sweep") =~ s/\d+\s*//gr, '', "$sweep survives a row that is $fault");
        is(states($prefix), '19 CANCELLED, 1 NEEDS_REVIEW', 'and halts its saga alone');
    }
}
is(sql(q{SELECT data ->> 'message' FROM saga_data WHERE saga_id = 'SELEslow7' AND kind = 'error'}),
    'the sweep cancelled the write to the business row after 3.0 seconds', 'a slow one had half of the statement_timeout');
is(sql(q{SELECT count(*), count(*) FILTER (WHERE data::text ~ 'kim@') FROM saga_data WHERE kind = 'error'}), '8|0', 'no halt stores a row');

sql(q{INSERT INTO orders (id, fault) SELECT 'crowd' || n, 'slow' FROM generate_series(1, 3) n});
poll('slow rows to be halted', sub {
    $node->safe_psql('postgres', q{SET saga.time_shift = '2 hours'; SET statement_timeout = '4 s'; SELECT saga_sweep()});
    return states('crowd') eq '3 NEEDS_REVIEW';
});

add_rows('race', 'race');
like(sql(q{SELECT saga_cancel('race7')}), qr/raised SQLSTATE 40001/, 'a trigger cannot pass its message off as a lost race');
unlike(slurp_file($node->logfile), qr/kim\@/, 'no row is in the log');
sql(q{UPDATE orders SET fault = NULL; SELECT saga_cancel(saga_id) FROM saga_instances WHERE state = 'ACCEPTED'});

# Each look for due sagas is one scan of the index on wake_at.
sql(q{INSERT INTO orders SELECT 'locked' || n FROM generate_series(1, 3000) n; INSERT INTO orders SELECT 'open' || n FROM generate_series(1, 900) n});
my $locker = start_program([ 'psql', '-Xc', q{BEGIN; SELECT FROM orders WHERE id ~ '^locked' FOR UPDATE; SELECT pg_sleep(300)} ], node_env($node));
eventually_is($node, q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'}, 1, '3,000 due rows are locked');
my ($changed, $scans, $held) = split /\n/, sql(q{SET saga.time_shift = '2 hours'; BEGIN; SELECT saga_sweep(1);
    SELECT sum(pg_stat_get_xact_numscans(indexrelid)) FROM pg_index
    WHERE indrelid = 'saga.saga'::regclass AND pg_get_indexdef(indexrelid) ~ '\(wake_at';
    \! psql -XAt "} . $node->connstr('postgres') . q{" -c "SELECT 900 - count(*) FROM (SELECT FROM orders WHERE id ~ '^open' FOR UPDATE SKIP LOCKED) s"
    COMMIT});
is("$changed, $held, " . states('open'), '1, 1, 899 ACCEPTED, 1 CANCELLED', 'saga_sweep(1) changes and locks one saga behind them');
ok($scans > 0 && $scans < 50, "after few looks: $scans");
$locker->signal('INT');
$locker->finish;

done_testing();

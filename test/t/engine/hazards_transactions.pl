# A saga changes in the caller's transaction or not at all, however that transaction ends.
use strict;
use warnings;

use Saga::Test          qw(:all sql);
use Saga::Test::Hazards qw(:all);
use Test::More;

my $node = start_shop(conf => "max_prepared_transactions = 2\nwal_writer_delay = 10s");

sub definition_with {
    my ($step) = @_;
    return literal({ steps => [ { name => $step, queue => 'versions', undo => undef } ] });
}

sql(q{SELECT saga_restock('A', 100)});

is(sql(<<~'SQL'), "INVENTORY_HELD\n1\nPAYMENT_AUTHORIZED\n1\nINVENTORY_HELD\nPAYMENT_AUTHORIZED", 'savepoints');
    BEGIN;
    SELECT state FROM saga_start('order', 'kept', basket('A'));
    SAVEPOINT before_payment;
    SELECT attempt FROM saga_claim('{payments}');
    SELECT state FROM saga_advance('kept', 'payment', 'succeeded', event_id => 'e1');
    SELECT FROM saga_start('order', 'dropped', basket('A'));
    ROLLBACK TO before_payment;
    SELECT attempt FROM saga_claim('{payments}');
    SELECT state FROM saga_instances;
    SELECT state FROM saga_advance('kept', 'payment', 'succeeded', event_id => 'e1');
    COMMIT;
    SQL
is(sql('SELECT * FROM saga_stock'), 'A|99|0|1|0', 'only what was kept took stock');
sql('SELECT finish_all()');

my ($ghost, $real, $next) = map { definition_with($_) } qw(ghost real next);
is(sql(<<~"SQL"), "1\n1\nreal", 'a definition that was rolled back is forgotten');
    BEGIN;
    SAVEPOINT before_definition;
    SELECT saga_define('versioned', $ghost);
    SELECT FROM saga_start('versioned', 'v1');
    ROLLBACK TO before_definition;
    SELECT saga_define('versioned', $real);
    SELECT FROM saga_start('versioned', 'v1');
    COMMIT;
    SELECT command FROM saga_claim('{versions}');
    SQL

my $other_backend = literal($node->connstr('postgres'));
is(sql(<<~"SQL"), "2\nv2|real\nv3|next", 'a backend that knows version 1 sees the version 2 of another');
    SELECT FROM saga_start('versioned', 'v2');
    \\set conninfo $other_backend
    \\setenv CONNINFO :conninfo
    \\setenv DEFINE ${\ literal("SELECT saga_define('versioned', $next)")}
    \\! psql -XAt "\$CONNINFO" -c "\$DEFINE"
    SELECT FROM saga_start('versioned', 'v3');
    SELECT saga_id, command FROM saga_claim('{versions}', 2) ORDER BY 1;
    SQL
sql(q{SELECT saga_advance(saga_id, command, 'succeeded') FROM saga_outbox});

sql(<<~'SQL');
    SELECT saga_restock('B', 1), saga_start('order', 'reported', basket('A'));
    BEGIN; SELECT saga_start('order', 'prepared', basket('B')); PREPARE TRANSACTION 'start';
    BEGIN; SELECT saga_advance('reported', 'payment', 'rejected'); PREPARE TRANSACTION 'report';
    SQL
crash_node($node);
is(sql(q{SELECT count(*) FROM saga_claim('{payments}', 10)}), 0, 'a claim neither sees nor waits for prepared work');
is(sql(q{SET saga.time_shift = '2 hours'; SELECT saga_sweep()}), 0, 'nor does a sweep');
sql(q{COMMIT PREPARED 'start'; ROLLBACK PREPARED 'report'});
is(sql('SELECT finish_all()'), '6 COMPLETED', 'prepared transactions end as they are told to, after a crash');

sql(q{SELECT saga_start('order', 'durable', basket('A'))});
sql(q{SET synchronous_commit = off; SELECT saga_claim('{payments}')});
crash_node($node);
is(sql('SELECT attempt FROM saga_outbox'), 1, 'a claim survives a crash, whatever synchronous_commit says');
sql(q{SELECT saga_advance('durable', 'payment', 'succeeded'); SELECT finish_all()});

# Has the backend cancel itself at its nth write, to whichever table that is.
sql(<<~'SQL');
    CREATE SEQUENCE writes;
    CREATE FUNCTION interrupt() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF nextval('public.writes') = nullif(current_setting('test.cancel_at', true), '')::int THEN
            PERFORM pg_cancel_backend(pg_backend_pid()), pg_sleep(60);
        END IF;
        RETURN NULL;
    END $$;
    SELECT format('CREATE TRIGGER interrupt AFTER INSERT OR UPDATE OR DELETE ON %s EXECUTE FUNCTION interrupt()', oid::regclass)
    FROM pg_class WHERE relkind = 'r' AND relnamespace::regnamespace::text IN ('saga', 'public') \gexec

    -- Cancels the call at its first write, then at its second, and so on until it gets through.
    CREATE PROCEDURE cancel_everywhere(call text, OUT cancellations int) LANGUAGE plpgsql AS $$
    DECLARE
        before text := fingerprint();
    BEGIN
        FOR nth IN 1..200 LOOP
            PERFORM setval('writes', 1, false), set_config('test.cancel_at', nth::text, true);
            BEGIN
                EXECUTE call;
                ASSERT currval('writes') < nth, 'a cancellation was swallowed';
                cancellations := nth - 1;
                RETURN;
            EXCEPTION WHEN query_canceled THEN
                NULL;
            END;
            COMMIT;
            ASSERT fingerprint() = before, 'a cancelled call left something behind';
        END LOOP;
    END $$;
    SQL
for my $call (
    q{saga_start('order', 'c1', basket('A') || '{"coupon": true}')},
    q{saga_claim('{payments}')},
    q{saga_advance('c1', 'payment', 'succeeded', event_id => 'e1')},
    q{saga_cancel('c1')},
    q{saga_advance('c1', 'payment.undo', 'rejected')},
    q{saga_resolve('c1', 'payment.undo', 'accept', 'written off')},
    q{saga_start('order', 'c2', basket('A'))},
    q{set_config('saga.time_shift', '2 hours', true), saga_sweep()},
    )
{
    cmp_ok(sql('CALL cancel_everywhere(' . literal("SELECT $call") . ', NULL)'), '>', 0, "cancelled at each write: $call");
}
is(sql('SELECT finish_all(), count(*) FROM coupon_use'), '2 CANCELLED, 7 COMPLETED|1', 'each then took effect once');

# Timeouts land between the writes too. Whichever calls they hit, those that remain are whole.
sql(q{SELECT saga_restock('T', 100000)});
my $batch = <<~'SQL';
    SET statement_timeout = %1$d;
    SELECT count(*) FROM saga_start_many((
        SELECT jsonb_agg(jsonb_build_object('definition', 'order', 'saga_id', 't%1$d/' || n, 'input', basket('T')))
        FROM generate_series(1, 200) n));
    SQL
my (undef, $errors) = run_script($node, join '', map { sprintf $batch, $_ } 1 .. 40, 0);
like($errors, qr/\A57014( 57014)*\z/, 'a timeout is the only error');
is( sql(<<~'SQL'), '0|t|t', 'every batch is there in full or not at all');
    SELECT count(*) % 200, count(*) = (SELECT reserved FROM saga_stock WHERE sku = 'T'),
           count(*) = (SELECT count(*) FROM saga_outbox)
    FROM saga_instances WHERE saga_id LIKE 't%'
    SQL

is((run_script($node, q{BEGIN READ ONLY; SELECT saga_start('order', 'r', basket('A'))}))[1],
    '25006', 'a read-only transaction starts nothing');
unlike(PostgreSQL::Test::Utils::slurp_file($node->logfile), qr/WARNING/, 'no resource was leaked on the way');

done_testing();

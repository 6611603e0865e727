# A feed in no order races buyers, workers and cancels: no unit is invented, and nobody deadlocks.
use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file);
use Saga::Test              qw(:all);
use Saga::Test::Hazards     qw(:all);
use Saga::Test::Page;
use Test::More;

my $node = start_shop(conf => "max_connections = 30\ndeadlock_timeout = 200ms");

# The warehouse has had 150 of each. Nothing ships while it counts, and it may overlook any number of units.
$node->safe_psql('postgres', <<~'SQL');
    SELECT saga_restock('S' || n, 150) FROM generate_series(0, 4) n;
    CREATE TABLE finding (sku text, expected bigint, stocked bigint, answer bigint);

    CREATE PROCEDURE feed() LANGUAGE plpgsql AS $$
    DECLARE
        counted_at timestamptz;
        shelf jsonb;
    BEGIN
        PERFORM pg_advisory_xact_lock(2);
        PERFORM pg_advisory_lock(1);
        counted_at := clock_timestamp();
        SELECT jsonb_agg(jsonb_build_object('sku', sku, 'gone', gone, 'on_hand', floor(random() ^ 0.2 * (151 - gone)) * (random() < 0.8)::int)
                         ORDER BY random()) INTO shelf
        FROM (SELECT sku, (SELECT count(*) FROM saga_holds h JOIN saga_instances i USING (saga_id),
                                  jsonb_to_recordset(h.items) l (sku text, quantity int), generate_series(1, l.quantity)
                           WHERE i.status = 'COMPLETED' AND l.sku = s.sku) AS gone FROM saga_stock s) sold;
        PERFORM pg_advisory_unlock(1);
        PERFORM pg_sleep(0.01);

        INSERT INTO finding SELECT sku, on_hand + gone, NULL, saga_set_stock(sku, on_hand::bigint, counted_at)
        FROM jsonb_to_recordset(shelf) AS line (sku text, on_hand numeric, gone bigint);
        UPDATE finding f SET stocked = available + reserved + confirmed - short
        FROM saga_stock s WHERE s.sku = f.sku AND f.stocked IS NULL;
    END $$;
    SQL

my %scripts = (
    start => <<~'SQL',
        SELECT saga_start('order', gen_random_uuid()::text, basket('S' || (random() * 4)::int, 'S' || (random() * 4)::int));
        SQL
    work => <<~'SQL',
        SELECT coalesce(jsonb_agg(jsonb_build_object('saga_id', saga_id, 'command', command, 'attempt', attempt, 'outcome',
            CASE WHEN NOT undo AND random() < 0.2 THEN 'rejected' ELSE 'succeeded' END)), '[]') AS reports
        FROM saga_claim('{payments,shipping}', 3) \gset
        SELECT count(*) FROM saga_advance_many((SELECT :reports::jsonb FROM pg_advisory_xact_lock_shared(1)));
        SQL
    cancel => 'SELECT saga_cancel(saga_id) FROM (SELECT saga_id FROM saga_outbox ORDER BY random() LIMIT 1) one',
    feed   => 'CALL feed()',
);

my $run = start_program(
    [
        qw(pgbench --no-vacuum --protocol=extended --random-seed=1 --client=8 --transactions=250),
        map { '--file=' . temp_file($scripts{$_}) } qw(start start start start start work work work work work cancel feed)
    ],
    node_env($node));
is($run->finish, 0, 'every client finishes') or diag $run->output;
unlike($run->output, qr/number of failed transactions: [1-9]/, 'with no deadlock');
is( $node->safe_psql('postgres', 'SELECT count(*) > 100, bool_or(answer < 0), count(*) FILTER (WHERE stocked <> expected) FROM finding'),
    't|t|0', 'each count leaves just the units that it found and those that had shipped');
is($node->safe_psql('postgres', <<~'SQL'), '', 'none is oversold, and the stock matches the holds');
    SELECT miscounted()
    UNION ALL SELECT sku FROM saga_stock WHERE reserved + confirmed > 150
    UNION ALL SELECT detail FROM saga_health WHERE detail ~ 'do not add up'
    SQL

subtest 'the recipe in the docs' => sub {
    my $recipe = Saga::Test::Page->new('docs/tables.md')->take(sql => qr/stock[.]csv/);
    my $csv = temp_file(qq{\xEF\xBB\xBFsku,on_hand\r\nTEA , 12\r\n"CUP, blue",3\r\nTEA,4.0\r\n});

    $recipe =~ s/stock[.]csv/$csv/;
    $node->safe_psql('postgres', $recipe);
    is($node->safe_psql('postgres', q{SELECT sku, available FROM saga_stock WHERE sku !~ '^S' ORDER BY sku}),
        "CUP, blue|3\nTEA|16", 'loads a file as a spreadsheet writes it');
};

done_testing();

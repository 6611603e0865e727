# Behind a pile of dead rows, claims start past the head of the queue. A command that commits late lies before that point.
use strict;
use warnings;

use Saga::Test qw(:all);
use Test::More;

my $node = start_node('main', conf => 'max_prepared_transactions = 2');

# The prepared transactions also keep the dead rows from being removed.
my $output = $node->safe_psql('postgres', <<~'SQL');
    SELECT FROM saga_define('one', '{"steps": [{"name": "a", "queue": "q", "undo": null, "timeout": "1 hour"}]}');
    BEGIN; SELECT FROM saga_start('one', 'claimed late'); PREPARE TRANSACTION 'claimed';
    BEGIN; SELECT FROM saga_start('one', 'awaited late'); PREPARE TRANSACTION 'awaited';

    CREATE PROCEDURE pile_up(prefix text, rounds int) LANGUAGE plpgsql AS $$
    BEGIN
        FOR round IN 1..rounds LOOP
            PERFORM saga_start_many(jsonb_agg(jsonb_build_object('definition', 'one', 'saga_id', prefix || round || '-' || n)))
            FROM generate_series(1, 1500) n;
            COMMIT;
            PERFORM saga_claim('{q}', 1500);
            COMMIT;
        END LOOP;
    END $$;
    CREATE FUNCTION claim_patiently() RETURNS text LANGUAGE plpgsql AS $$
    DECLARE
        id text;
    BEGIN
        FOR try IN 1..3000 LOOP
            SELECT saga_id INTO id FROM saga_claim('{q}');
            EXIT WHEN found;
            PERFORM pg_sleep(0.01);
        END LOOP;
        RETURN id;
    END $$;
    CALL pile_up('first', 10);

    SELECT FROM pg_sleep(0.3);
    SELECT saga_wait('{q}', '0');
    COMMIT PREPARED 'awaited';
    SELECT saga_wait('{q}', '1 minute');
    SELECT claim_patiently();

    SELECT FROM pg_sleep(0.3);
    SELECT saga_wait('{q}', '0');
    COMMIT PREPARED 'claimed';
    SELECT claim_patiently();
    SQL
my @answers = grep { length } split /\n/, $output;

is("@answers[0, 1, 2]", 'f t awaited late', 'saga_wait finds it');
is("@answers[3, 4]",    'f claimed late',   'and so does a claim');

# An analyst's snapshot keeps the dead rows too, but nothing that it does can commit late.
my $analyst = $node->background_psql('postgres');
$analyst->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM saga_instances');
$output = $node->safe_psql('postgres', <<~'SQL');
    CREATE FUNCTION claim_buffers() RETURNS int LANGUAGE plpgsql AS $$
    DECLARE
        plan jsonb;
    BEGIN
        EXECUTE $q$EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT * FROM saga_claim('{q}')$q$ INTO plan;
        RETURN (plan #>> '{0,Plan,Shared Hit Blocks}')::int + (plan #>> '{0,Plan,Shared Read Blocks}')::int;
    END $$;
    CREATE TABLE looks (buffers int);
    CREATE PROCEDURE look(times int) LANGUAGE plpgsql AS $$
    BEGIN
        FOR look IN 1..times LOOP
            PERFORM pg_sleep(0.25);
            INSERT INTO looks SELECT claim_buffers();
            COMMIT;
        END LOOP;
    END $$;
    SELECT FROM saga_define('far', '{"steps": [{"name": "a", "queue": "elsewhere", "undo": null}]}');
    SELECT FROM saga_start('far', 'moved late');
    SELECT FROM saga_define('far', '{"steps": [{"name": "a", "queue": "q", "undo": null}]}');
    CALL pile_up('again', 40);
    SELECT FROM pg_sleep(0.6);
    CALL look(12);
    SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY buffers) FROM looks;

    SELECT FROM saga_migrate('moved late', 2, 'to the busy queue');
    SELECT due_at > started_at + interval '3 seconds'
    FROM saga_outbox JOIN saga_instances USING (saga_id) WHERE saga_id = 'moved late';
    SELECT claim_patiently();

    BEGIN; SELECT FROM saga_start('one', 'prepared late'); PREPARE TRANSACTION 'third';
    CALL look(8);
    COMMIT PREPARED 'third';
    SELECT claim_patiently();
    SQL
$analyst->quit;
@answers = grep { length } split /\n/, $output;

cmp_ok($answers[0], '<', 100, 'most looks for the head skip a pile that was looked at before');
is("@answers[1, 2]", 't moved late',  'a command that has waited elsewhere enters its queue past that pile');
is($answers[3],      'prepared late', 'and one that is committed late is still found');

done_testing();

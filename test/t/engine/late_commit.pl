# Behind a pile of dead rows, claims start past the head of the queue. A command that commits late lies before that point.
use strict;
use warnings;

use Saga::Test qw(:all);
use Test::More;

my $node = start_node('main', conf => 'max_prepared_transactions = 2');

# The prepared transactions also keep the dead rows from being removed.
my $output = $node->safe_psql('postgres', <<~'SQL');
    SELECT FROM saga_define('one', '{"steps": [{"name": "a", "queue": "q", "undo": null}]}');
    BEGIN; SELECT FROM saga_start('one', 'claimed late'); PREPARE TRANSACTION 'claimed';
    BEGIN; SELECT FROM saga_start('one', 'awaited late'); PREPARE TRANSACTION 'awaited';

    CREATE PROCEDURE pile_up() LANGUAGE plpgsql AS $$
    BEGIN
        FOR round IN 1..10 LOOP
            PERFORM saga_start_many(jsonb_agg(jsonb_build_object('definition', 'one', 'saga_id', round || '-' || n)))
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
    CALL pile_up();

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

done_testing();

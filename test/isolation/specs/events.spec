# Emitters, relays and consumers that overlap.

setup
{
    CREATE TABLE applied (consumer text);
    CREATE FUNCTION consume(consumer text) RETURNS void LANGUAGE sql
    AS $$ INSERT INTO applied SELECT consumer WHERE saga_receive(consumer, 'event-1') $$;
}

teardown
{
    DROP FUNCTION consume;
    DROP TABLE applied;
    DELETE FROM saga.event;
    DELETE FROM saga.consumer_inbox;
}

session a
step a_begin    { BEGIN; }
step a_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_emit     { SELECT FROM saga_emit('t', 'k', '"a1"') first, saga_emit('t', 'k', '"a2"') second; }
step a_other    { SELECT FROM saga_emit('t', 'l', '"a3"'); }
step a_claim    { SELECT payload FROM saga_claim_events(ARRAY['t'], 1); }
step a_consume  { SELECT FROM consume('mail') mail, consume('points') points; }
step a_commit   { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_begin    { BEGIN; }
step b_emit     { SELECT FROM saga_emit('t', 'k', '"b1"'); }
step b_other    { SELECT FROM saga_emit('t', 'l', '"b2"'); }
step b_consume  { SELECT FROM consume('mail') mail, consume('points') points; }
step b_commit   { COMMIT; }

session relay
step poll       { SELECT payload, saga_ack_events(ARRAY[id]) AS acked FROM saga_claim_events(ARRAY['t']); }
step applied    { SELECT consumer, count(*) FROM applied GROUP BY 1 ORDER BY 1; }

# F9: the later event commits first, with a poll between.
permutation a_begin a_emit b_emit poll a_commit poll

# With no poll between, the order is still that of the commits.
permutation a_begin a_emit b_emit a_commit poll
permutation a_snapshot a_emit b_emit a_commit poll

# Keys taken in opposite orders make nobody wait.
permutation a_begin b_begin a_emit b_other a_other b_emit b_commit a_commit poll

# A second relay gets nothing behind a lease, committed or not.
permutation a_emit a_other a_begin a_claim poll a_commit poll
permutation a_emit a_begin a_claim poll a_rollback poll

# F10: two consumers each get an event twice, at once.
permutation a_begin a_consume b_consume a_commit applied
permutation a_begin a_consume b_consume a_rollback applied

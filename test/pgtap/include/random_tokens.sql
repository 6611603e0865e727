-- Gives sagas wholly random tokens, as 0.1.0 drew them.
CREATE PROCEDURE draw_random_tokens(id_pattern text) LANGUAGE sql SET session_replication_role = replica AS $$
    UPDATE saga.saga SET token = ~token,
        reference = 1000000000 + ((~token) + CASE WHEN token >= 0 THEN 18446744073709551616 ELSE 0 END)::numeric(20) % 9000000000
    WHERE saga_id LIKE id_pattern;
    UPDATE saga.history SET token = ~token WHERE saga_id LIKE id_pattern;
$$;

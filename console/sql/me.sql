-- Any role can run this, even one with no access.
SELECT json_build_object(
    'role', current_user, 'database', current_database(), 'standby', pg_is_in_recovery(),
    'may_read', has_table_privilege('saga_history', 'SELECT'),
    'may_see_data', has_table_privilege('saga_data', 'SELECT'),
    'may_assign', has_function_privilege('saga_assign(text, text, text, bigint)', 'EXECUTE'),
    'may_cancel', has_function_privilege('saga_cancel(text, text, bigint)', 'EXECUTE'),
    'may_resolve', has_function_privilege('saga_resolve(text, text, text, text, jsonb, bigint)', 'EXECUTE'),
    'may_amend', has_function_privilege('saga_amend(text, jsonb, text, bigint)', 'EXECUTE'),
    'may_migrate', has_function_privilege('saga_migrate(text, int, text, bigint)', 'EXECUTE'),
    'may_note', has_function_privilege('saga_note(text, text)', 'EXECUTE'),
    'may_dismiss', has_function_privilege('saga_dismiss(text, text)', 'EXECUTE'))

\ir ../../examples/recipes/test_definition.sql

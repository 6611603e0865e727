-- Waits for the calls that are under way, and keeps new ones out until the update commits.
LOCK saga.definition IN ACCESS EXCLUSIVE MODE;

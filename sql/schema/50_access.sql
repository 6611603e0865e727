-- Never has a row. A role has a kind of access when it may SELECT that column: unlike a list
-- of names or OIDs, a privilege follows the role through a rename, a dump and DROP OWNED.
CREATE TABLE saga.access (app boolean, worker boolean, reader boolean, operator boolean, admin boolean);

-- Makes the tour's four databases on one server. Run it with psql, from this directory.
\set ON_ERROR_STOP on

CREATE DATABASE flight;
\connect flight
CREATE EXTENSION saga_ext;
\ir flight.sql

CREATE DATABASE hotel;
\connect hotel
CREATE EXTENSION saga_ext;
\ir hotel.sql

CREATE DATABASE payment;
\connect payment
CREATE EXTENSION saga_ext;
\ir payment.sql

CREATE DATABASE tour;
\connect tour
CREATE EXTENSION saga_ext;
\set definition `cat tour.json`
SELECT saga_define('tour', :'definition') AS version \gset

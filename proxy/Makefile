# saga_proxy is SQL only.  Install it on the proxy's server, which needs no saga_ext.

EXTENSION = saga_proxy
EXTVERSION := $(shell sed -n "s/^default_version *= *'\(.*\)'/\1/p" $(EXTENSION).control)
DATA_built = ../build/$(EXTENSION)--$(EXTVERSION).sql
DATA = $(wildcard updates/$(EXTENSION)--*--*.sql)

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

PARTS = functions.sql views.sql health.sql
SHARD_VIEWS := $(wildcard ../sql/api/5*.sql)

# The views take their comments from those of a shard, so a column that is missing here fails the install.
$(DATA_built): $(PARTS) caveats.sql $(SHARD_VIEWS)
	@mkdir -p $(@D)
	grep -h '^COMMENT ON \(VIEW\|COLUMN\) saga_' $(SHARD_VIEWS) | cat $(PARTS) - caveats.sql >$@

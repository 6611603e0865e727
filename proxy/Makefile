# saga_proxy is SQL only.  Install it on the proxy's server, which needs no saga_ext.

EXTENSION = saga_proxy
EXTVERSION := $(shell sed -n "s/^default_version *= *'\(.*\)'/\1/p" $(EXTENSION).control)
EARLIER_VERSIONS := $(notdir $(wildcard ../sql/updates/[0-9]*))
DATA_built = $(foreach from,$(EARLIER_VERSIONS:%=%--),../build/$(EXTENSION)--$(from)$(EXTVERSION).sql) \
	../build/$(EXTENSION)--$(EXTVERSION).sql

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

SHARD_VIEWS := $(wildcard ../sql/api/*.sql)

# The views take their comments from those of a shard, so a column that is missing here fails the install.
$(DATA_built): ../scripts/join-sql $(shell find .) $(SHARD_VIEWS)
	@mkdir -p $(@D)
	$(SHELL) ../scripts/join-sql . $@ >$@.tmp
	grep -h '^COMMENT ON \(VIEW\|COLUMN\) saga_' $(SHARD_VIEWS) | cat - caveats.sql >>$@.tmp
	mv $@.tmp $@

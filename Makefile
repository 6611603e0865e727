# `make && make install` builds the extension with plain PGXS and needs only
# the server headers.  CONTRIBUTING.md describes the other targets.

EXTENSION = saga_ext
EXTVERSION := $(shell sed -n "s/^default_version *= *'\(.*\)'/\1/p" $(EXTENSION).control)

MODULE_big = $(EXTENSION)
SOURCES := $(wildcard saga_ext.c src/*.c src/*/*.c src/*/*/*.c)
OBJS = $(SOURCES:%.c=build/extension/%.o)

EARLIER_VERSIONS := $(notdir $(wildcard sql/updates/[0-9]*))
DATA_built = $(foreach from,$(EARLIER_VERSIONS:%=%--),build/$(EXTENSION)--$(from)$(EXTVERSION).sql) \
	build/$(EXTENSION)--$(EXTVERSION).sql

PG_CPPFLAGS = -Isrc -DSAGA_VERSION=\"$(EXTVERSION)\"
PG_CFLAGS = -std=gnu11 -Wno-declaration-after-statement
EXTRA_CLEAN = build
NO_INSTALLCHECK = 1

# Nothing here is worth inlining into a query, and bitcode would need clang.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(wildcard $(shell $(PG_CONFIG) --pgxs 2>/dev/null))

# These targets install what they need, so they must work before PGXS exists.
SELF_SUFFICIENT = packages demo marketplace tour tour-kafka lint format test sanitize chaos bench \
	test-install test-upgrade test-versions deb dist

ifneq ($(PGXS),)
include $(PGXS)
else ifneq ($(filter-out $(SELF_SUFFICIENT),$(or $(MAKECMDGOALS),all)),)
$(error PostgreSQL's server headers were not found through "$(PG_CONFIG)". \
Install them (postgresql-server-dev-NN on Debian) or set PG_CONFIG)
endif

ifeq ($(PORTNAME),linux)
# A call runs with cold caches, so each stub that it need not pass through counts.
override CFLAGS += -fno-plt -fno-semantic-interposition
override LDFLAGS_SL += -Wl,--version-script=src/exports.map
$(shlib): src/exports.map
endif

build/extension/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CPPFLAGS) -MMD -MP -c -o $@ $<

-include $(OBJS:.o=.d)

# The version is compiled in.
$(OBJS): $(EXTENSION).control

# The directories are prerequisites so that removing a part rebuilds the scripts.
$(DATA_built): scripts/join-sql $(shell find sql/schema sql/api sql/updates sql/seal)
	@mkdir -p $(@D)
	$(SHELL) scripts/join-sql sql $@ >$@.tmp
	mv $@.tmp $@

# The companion extension is SQL only, and needs PL/Proxy only where it is created.
ifneq ($(wildcard proxy/Makefile),)
.PHONY: all-proxy install-proxy uninstall-proxy
all: all-proxy
install: install-proxy
install-proxy: all-proxy
uninstall: uninstall-proxy
all-proxy install-proxy uninstall-proxy: %-proxy:
	$(MAKE) -C proxy $*
endif

# What scripts/lint needs to read the extension's sources.
.PHONY: flags
flags:
	@echo '$(PG_CPPFLAGS) -isystem $(includedir_server) -fno-strict-aliasing -fwrapv'

# Against the running server that the PG* variables name.  Every file expects a
# database of its own, which PGXS's rule would not give it.
.PHONY: installcheck
installcheck:
	set -e; for file in $(wildcard sql/*.sql); do \
		$(pg_regress_installcheck) $(INSTALLCHECK_OPTS) $$(basename $$file .sql); done
	set -e; for file in $(wildcard test/isolation/specs/*.spec); do \
		$(pg_isolation_regress_installcheck) $(INSTALLCHECK_OPTS) --inputdir=test/isolation \
			$$(basename $$file .spec); done

INSTALLCHECK_OPTS = --load-extension=$(EXTENSION) --outputdir=build/installcheck --encoding=UTF8

# The extension's files, laid out as `make install` would, under build/stage.
.PHONY: stage
stage: all
	rm -rf build/stage
	$(MAKE) install DESTDIR='$(CURDIR)/build/stage'

# Each program has a Makefile of its own and writes only under build/.
PROGRAM_MAKEFILES := $(wildcard worker/Makefile console/Makefile sandbox/Makefile) \
	$(filter-out test/sandbox/Makefile,$(wildcard test/*/Makefile))
PROGRAM_DIRS := $(PROGRAM_MAKEFILES:%/Makefile=%)
UNIT_DIRS := $(patsubst %/Makefile,%,$(shell grep -l '^unit *:' $(PROGRAM_MAKEFILES) </dev/null))

.PHONY: programs unit $(PROGRAM_DIRS)
programs: $(PROGRAM_DIRS)
$(PROGRAM_DIRS):
	$(MAKE) -C $@

unit:
	set -e; for directory in $(UNIT_DIRS); do $(MAKE) -C $$directory unit; done

PREFIX ?= /usr/local
SYSTEMD_UNIT_DIR ?= $(PREFIX)/lib/systemd/system

.PHONY: install-worker install-console uninstall-worker uninstall-console
install-worker: worker
	install -D -t '$(DESTDIR)$(PREFIX)/bin' build/saga-worker
	install -D -m 644 -t '$(DESTDIR)$(SYSTEMD_UNIT_DIR)' worker/saga-worker.service
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/share/saga-worker' worker/saga-worker.conf monitoring/alerts.yml \
		monitoring/dashboard.json

uninstall-worker:
	rm -f '$(DESTDIR)$(PREFIX)/bin/saga-worker' '$(DESTDIR)$(SYSTEMD_UNIT_DIR)/saga-worker.service'
	rm -rf '$(DESTDIR)$(PREFIX)/share/saga-worker'

install-console: console
	install -D -t '$(DESTDIR)$(PREFIX)/bin' build/saga-console

uninstall-console:
	rm -f '$(DESTDIR)$(PREFIX)/bin/saga-console'

export PG_CONFIG

.PHONY: $(SELF_SUFFICIENT)
packages:
	@scripts/install-packages demo test lint packaging

demo:
	@scripts/install-packages demo
	@exec demo/run $(if $(filter-out 0 no false,$(KEEP)),--keep) $${ORDERS:+"$$ORDERS"}

marketplace:
	@scripts/install-packages demo
	@exec examples/marketplace/run

tour tour-kafka:
	@scripts/install-packages demo
	@$(MAKE) -s programs
	@scripts/with-server examples/tour/run $(if $(findstring kafka,$@),--kafka)

test:
	@scripts/install-packages demo test
	@scripts/test $(TESTS)

sanitize:
	@scripts/install-packages demo test
	@scripts/sanitize $(TESTS)

chaos:
	@scripts/install-packages demo test
	@CHAOS_SAGAS=100000 CHAOS_KILLS=100 CHAOS_FAILOVERS=3 TEST_TIMEOUT=3600 scripts/test -v test/t/faults/chaos.pl

bench:
	@scripts/install-packages demo $(if $(shell command -v npm),,node)
	@$(MAKE) -s programs
	@SAGA_WAL_SEGMENT_MB=16 scripts/with-server -c fsync=on -c shared_buffers=1GB -c max_wal_size=8GB bench/run $(BENCH)

lint:
	@scripts/install-packages demo lint
	@scripts/lint

format:
	@scripts/install-packages lint
	@scripts/lint --format

test-install:
	@scripts/install-packages demo packaging
	@test/install/run

test-upgrade:
	@scripts/install-packages demo test
	@test/upgrade/run

VERSIONS ?= 15 16 17 18

test-versions:
	@scripts/install-packages demo test
	@scripts/test-versions $(VERSIONS)

# The listing is a regression test's expected output.
.PHONY: api
api:
	@scripts/test sql/api.sql >/dev/null 2>&1 || true
	! grep ERROR: build/test/regress/api/results/api.out
	cp build/test/regress/api/results/api.out expected/api.out

# Both package the last commit, not the working tree.
DIST = $(EXTENSION)-$(EXTVERSION)

dist:
	@mkdir -p build
	git archive --prefix=$(DIST)/ --output=build/$(DIST).zip HEAD

deb:
	@scripts/install-packages demo packaging
	@scripts/build-debs

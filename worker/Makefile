# Builds saga-worker from every C file here, in the folders and in ../common, and its unit tests.
BUILD ?= ../build
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g

PACKAGES = glib-2.0 jansson libcurl libevent_pthreads libmicrohttpd libpq openssl rdkafka
VERSION := $(shell sed -n "s/^default_version *= *'\(.*\)'/\1/p" ../saga_ext.control)
WORKER_CPPFLAGS := -D_GNU_SOURCE -DSAGA_VERSION=\"$(VERSION)\" -I$(CURDIR) -I$(abspath ..) -I$(abspath ../test/worker) \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES)))
WORKER_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes
WORKER_LIBS := -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -lm

vpath common/%.c ..

SOURCES = $(wildcard *.c */*.c) $(patsubst ../%,%,$(wildcard ../common/*.c))
OBJECTS = $(SOURCES:%.c=$(BUILD)/worker/%.o)
LIBRARY = $(filter-out $(BUILD)/worker/main.o,$(OBJECTS))
UNITS = $(patsubst ../test/%.c,%,$(wildcard ../test/worker/test_*.c ../test/providers/test_*.c ../test/kafka/test_*.c))
COMPILE = $(CC) $(WORKER_CPPFLAGS) $(CPPFLAGS) $(WORKER_CFLAGS) $(CFLAGS)

.PHONY: all unit flags clean

all: $(BUILD)/saga-worker

$(BUILD)/saga-worker: $(OBJECTS)
	$(CC) $(WORKER_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(WORKER_LIBS)

$(BUILD)/worker/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c -o $@ $<

# test/DIR/test_NAME.c becomes unit/DIR_test_NAME, linked with everything but main().
define unit_rule
unit: $(BUILD)/unit/$(subst /,_,$1)
$(BUILD)/unit/$(subst /,_,$1): ../test/$1.c $(wildcard ../test/worker/*.h ../test/$(dir $1)*.h) $(LIBRARY)
	@mkdir -p $$(@D)
	$$(COMPILE) $$(LDFLAGS) -o $$@ $$< $$(LIBRARY) $$(WORKER_LIBS)
endef
$(foreach unit,$(UNITS),$(eval $(call unit_rule,$(unit))))

# What clang-tidy needs to read these sources.
flags:
	@echo '$(WORKER_CPPFLAGS) -std=gnu11'

clean:
	rm -rf $(BUILD)/worker $(BUILD)/saga-worker $(addprefix $(BUILD)/unit/,$(subst /,_,$(UNITS)))

-include $(OBJECTS:.o=.d)

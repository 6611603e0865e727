# Builds saga-worker and its unit tests.
PROGRAM = worker
PACKAGES = glib-2.0 jansson libcurl libevent_pthreads libmicrohttpd libpq openssl rdkafka
SOURCES = $(wildcard *.c */*.c)
INCLUDES = -I$(abspath ../test/worker)
include ../common/program.mk

LIBRARY = $(filter-out $(BUILD)/worker/main.o,$(OBJECTS))
UNITS = $(patsubst ../test/%.c,%,$(wildcard ../test/worker/test_*.c ../test/providers/test_*.c ../test/kafka/test_*.c))
EXTRA_CLEAN = $(addprefix $(BUILD)/unit/,$(subst /,_,$(UNITS)))

.PHONY: unit

# test/DIR/test_NAME.c becomes unit/DIR_test_NAME, linked with everything but main().
define unit_rule
unit: $(BUILD)/unit/$(subst /,_,$1)
$(BUILD)/unit/$(subst /,_,$1): ../test/$1.c $(wildcard ../test/worker/*.h ../test/$(dir $1)*.h) $(LIBRARY)
	@mkdir -p $$(@D)
	$$(COMPILE) $$(LDFLAGS) -o $$@ $$< $$(LIBRARY) $$(OWN_LIBS)
endef
$(foreach unit,$(UNITS),$(eval $(call unit_rule,$(unit))))

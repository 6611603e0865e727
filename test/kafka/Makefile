# Builds saga-kafka-mock.  The unit tests here are built by worker/Makefile.
BUILD ?= ../../build
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g

PACKAGES = libpq jansson rdkafka
SOURCES = $(wildcard mock*.c)

$(BUILD)/saga-kafka-mock: $(SOURCES) mock.h
	@mkdir -p $(@D)
	$(CC) -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Werror $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) \
		$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES))) \
		-o $@ $(SOURCES) $(shell $(PKG_CONFIG) --libs $(PACKAGES))

.PHONY: clean
clean:
	rm -f $(BUILD)/saga-kafka-mock

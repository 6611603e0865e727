# Builds saga-console from the C files here and in ../common, with everything in assets/ compiled in.
BUILD ?= ../build
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g

PACKAGES = glib-2.0 jansson libcrypto libmicrohttpd libpq
VERSION := $(shell sed -n "s/^default_version *= *'\(.*\)'/\1/p" ../saga_ext.control)
CONSOLE_CPPFLAGS := -D_GNU_SOURCE -DSAGA_VERSION=\"$(VERSION)\" -I$(CURDIR) -I$(abspath ..) \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES)))
CONSOLE_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes
CONSOLE_LIBS := -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -lm

vpath common/%.c ..

ASSETS = $(sort $(wildcard assets/*))
OBJECTS = $(patsubst %.c,$(BUILD)/console/%.o,$(wildcard *.c) $(patsubst ../%,%,$(wildcard ../common/*.c)))
COMPILE = $(CC) $(CONSOLE_CPPFLAGS) $(CPPFLAGS) $(CONSOLE_CFLAGS) $(CFLAGS)

.PHONY: all flags clean
.DELETE_ON_ERROR:

all: $(BUILD)/saga-console

$(BUILD)/saga-console: $(OBJECTS) $(BUILD)/console/assets.c assets.h
	$(COMPILE) $(LDFLAGS) -o $@ $(filter-out %.h,$^) $(CONSOLE_LIBS)

$(BUILD)/console/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c -o $@ $<

$(BUILD)/console/assets.c: $(ASSETS) Makefile
	@mkdir -p $(@D)
	{ echo '#include "assets.h"'; echo 'const struct asset assets[] = {'; \
	  for file in $(ASSETS); do \
	    echo "{\"$${file#assets}\", \"\""; od -An -v -to1 $$file | sed 's/ /\\/g; s/.*/"&"/'; echo '},'; \
	  done; echo '{0}};'; } >$@

# What clang-tidy needs to read these sources.
flags:
	@echo '$(CONSOLE_CPPFLAGS) -std=gnu11'

clean:
	rm -rf $(BUILD)/console $(BUILD)/saga-console

-include $(OBJECTS:.o=.d)

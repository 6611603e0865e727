# Builds saga-sandbox.  It shares no code with the worker, so that it can disagree with it.
BUILD ?= ../build
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g

PACKAGES = glib-2.0 libcjson libcurl jansson libmicrohttpd libcrypto
SANDBOX_CPPFLAGS := -D_GNU_SOURCE $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES)))
SANDBOX_CFLAGS = -std=gnu11 -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes
OBJECTS = $(patsubst %.c,$(BUILD)/sandbox/%.o,$(wildcard *.c))

.PHONY: all flags clean

all: $(BUILD)/saga-sandbox

$(BUILD)/saga-sandbox: $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(shell $(PKG_CONFIG) --libs $(PACKAGES))

$(BUILD)/sandbox/%.o: %.c sandbox.h
	@mkdir -p $(@D)
	$(CC) $(SANDBOX_CPPFLAGS) $(CPPFLAGS) $(SANDBOX_CFLAGS) $(CFLAGS) -c -o $@ $<

# What clang-tidy needs to read these sources.
flags:
	@echo '$(SANDBOX_CPPFLAGS) -std=gnu11'

clean:
	rm -rf $(BUILD)/sandbox $(BUILD)/saga-sandbox

# Builds saga-console, with everything in assets/ compiled in.
PROGRAM = console
PACKAGES = glib-2.0 jansson libcrypto libmicrohttpd libpq
SOURCES = $(wildcard *.c)
ASSETS = $(sort $(wildcard assets/*))
include ../common/program.mk

$(BUILD)/saga-console: $(BUILD)/console/assets.c

$(BUILD)/console/assets.c: $(ASSETS) server.h Makefile
	@mkdir -p $(@D)
	{ echo '#include "server.h"'; echo 'const struct asset assets[] = {'; \
	  for file in $(ASSETS); do \
	    echo "{\"$${file#assets}\", \"\""; od -An -v -to1 $$file | sed 's/ /\\/g; s/.*/"&"/'; echo '},'; \
	  done; echo '{0}};'; } >$@

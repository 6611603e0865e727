# Builds saga-console, with everything in assets/ and sql/ compiled in.
PROGRAM = console
PACKAGES = glib-2.0 jansson libcrypto libmicrohttpd libpq
SOURCES = $(wildcard *.c)
include ../common/program.mk

$(BUILD)/saga-console: $(BUILD)/console/assets.c

# The array $(1) of the files in the folder $(2).
embed = echo 'const struct asset $(1)[] = {'; \
	for file in $(sort $(wildcard $(2)/*)); do \
	  echo "{\"/$$(basename $$file)\", \"\""; od -An -v -to1 $$file | sed 's/ /\\/g; s/.*/"&"/'; echo '},'; \
	done; echo '{0}};'

$(BUILD)/console/assets.c: $(wildcard assets/* sql/*) server.h Makefile
	@mkdir -p $(@D)
	@{ echo '#include "server.h"'; $(call embed,assets,assets); $(call embed,sql_files,sql); } >$@

# Builds saga-$(PROGRAM) from $(SOURCES) and the C files of this folder, with $(PACKAGES).
BUILD ?= ../build
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g

VERSION := $(shell sed -n "s/^default_version *= *'\(.*\)'/\1/p" ../saga_ext.control)
OWN_CPPFLAGS := -std=gnu11 -D_GNU_SOURCE -DSAGA_VERSION=\"$(VERSION)\" -I$(CURDIR) -I$(abspath ..) $(INCLUDES) \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES)))
OWN_LIBS := -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -lm
COMPILE = $(CC) $(OWN_CPPFLAGS) $(CPPFLAGS) -pthread -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes $(CFLAGS)
OBJECTS = $(patsubst %.c,$(BUILD)/$(PROGRAM)/%.o,$(SOURCES) $(patsubst ../%,%,$(wildcard ../common/*.c)))

vpath common/%.c ..

.PHONY: all flags clean
.DELETE_ON_ERROR:

all: $(BUILD)/saga-$(PROGRAM)

$(BUILD)/saga-$(PROGRAM): $(OBJECTS)
	$(COMPILE) $(LDFLAGS) -o $@ $^ $(OWN_LIBS)

$(BUILD)/$(PROGRAM)/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c -o $@ $<

# What clang-tidy needs to read these sources.
flags:
	@echo '$(OWN_CPPFLAGS)'

clean:
	rm -rf $(BUILD)/$(PROGRAM) $(BUILD)/saga-$(PROGRAM) $(EXTRA_CLEAN)

-include $(OBJECTS:.o=.d)

# The state machine's tests. They need no PostgreSQL.
BUILD ?= ../../build
CFLAGS ?= -O2 -g
FAULTS ?= 4

SOURCE = ../../src
MACHINE_FLAGS = -std=gnu11 -Wall -Wextra -Werror -Wshadow -I$(SOURCE)
HEADERS = $(wildcard *.h $(SOURCE)/machine/*.h $(SOURCE)/explore/*.h)
objects_of = $(patsubst $(SOURCE)/%.c,$(BUILD)/machine/%.o,$(wildcard $(SOURCE)/$(1)/*.c))
MACHINE = $(call objects_of,machine) $(BUILD)/machine/plans.o $(BUILD)/machine/random_plan.o
EXPLORER = $(call objects_of,explore)

.PHONY: all unit deep flags clean
.SECONDARY:

all:

SCENARIOS = $(addprefix $(BUILD)/unit/machine_,rules amendments failures migration restores families)

unit: $(SCENARIOS) $(addprefix $(BUILD)/unit/machine_,explore format planted reconcile)

deep: $(BUILD)/unit/machine_explore
	$< $(FAULTS) $(PLANS)

$(BUILD)/unit/machine_%: $(BUILD)/machine/%.o $(MACHINE) $(EXPLORER)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^

$(SCENARIOS): $(BUILD)/machine/script.o

$(BUILD)/unit/machine_planted: planted.pl
	install -D $< $@

vpath %.c $(SOURCE)

$(BUILD)/machine/%.o: %.c $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(MACHINE_FLAGS) $(CFLAGS) -c -o $@ $<

# What clang-tidy needs to read these sources.
flags:
	@echo -std=gnu11

clean:
	rm -rf $(BUILD)/machine $(BUILD)/unit/machine_*

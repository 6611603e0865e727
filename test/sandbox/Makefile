# The sandbox is in sandbox/.  The manual of 0.1.0 builds it from here.
all clean:
	$(MAKE) -C ../../sandbox $@

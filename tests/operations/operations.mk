.PHONY: test-operations

# Faults of the surroundings. The tests that mount a disk or make a namespace skip unless run as root.
test-operations: $(VENV) servers network-tools
	@test -x /usr/sbin/pgbouncer -a -x /usr/sbin/dnsmasq || \
	  { $(APT) update -qq && $(APT) install -y -qq --no-install-recommends pgbouncer dnsmasq-base; }
	$(PYTEST) -n 2 --dist loadfile tests/operations $(ARGS)

.PHONY: test-operations

FAKETIME = $(wildcard /usr/lib/*/faketime/libfaketimeMT.so.1)

# Faults of the surroundings. The tests of a full disk mount a small one, and skip unless run as root.
test-operations: $(VENV) servers
	@test -x /usr/sbin/pgbouncer -a -x /usr/sbin/dnsmasq -a -n "$(FAKETIME)" || \
	  { $(APT) update -qq && $(APT) install -y -qq --no-install-recommends pgbouncer dnsmasq-base libfaketime; }
	$(PYTEST) -n 2 --dist loadfile tests/operations $(ARGS)

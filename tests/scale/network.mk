.PHONY: test-scale network-tools

test-scale: network-tools

network-tools:
	@command -v tc > /dev/null || { $(APT) update -qq && $(APT) install -y -qq --no-install-recommends iproute2; }

DEPLOY_TOOLS := $(CURDIR)/.tools/deploy
PROMETHEUS := $(CURDIR)/.tools/prometheus

.PHONY: check-deploy

# Needs redis-server and PostgreSQL's server installed, and no container engine.
check-deploy: $(VENV) $(DEPLOY_TOOLS)/.installed $(if $(shell command -v promtool),,$(PROMETHEUS)/usr/bin/promtool)
	PATH="$(DEPLOY_TOOLS)/bin:$$PATH:$(PROMETHEUS)/usr/bin" $(PYTEST) tests/deploy $(ARGS)

$(DEPLOY_TOOLS)/.installed: deploy/deploy.mk
	@command -v micromamba > /dev/null || \
	  { echo "make check-deploy gets its tools with micromamba. Install it, and put it on PATH." >&2; exit 1; }
	rm -rf $(DEPLOY_TOOLS)
	micromamba create -y -q -p $(DEPLOY_TOOLS) --override-channels -c conda-forge \
	  docker-compose etcd kubernetes-client=1.34 kubernetes-server=1.34 kustomize
	touch $@

# Unpacked, since installing it would start a server. Debian 13 has promtool in a package of its own.
$(PROMETHEUS)/usr/bin/promtool:
	mkdir -p $(PROMETHEUS)
	@cd $(PROMETHEUS) && apt-get download -qq prometheus $$(apt-cache pkgnames promtool) || \
	  { echo "Run 'apt-get update', or put prometheus and promtool on PATH." >&2; exit 1; }
	cd $(PROMETHEUS) && for package in *.deb; do dpkg -x $$package . && rm $$package; done

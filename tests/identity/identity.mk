OIDC_PROVIDER := tests/identity/node_modules/.package-lock.json

.PHONY: test-identity

$(OIDC_PROVIDER): tests/identity/package-lock.json
	cd tests/identity && npm ci --silent

# Single sign-on against a real OpenID Connect provider, which runs on Node.
test-identity: $(VENV) $(OIDC_PROVIDER)
	$(PYTEST) tests/identity $(ARGS)

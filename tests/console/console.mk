.PHONY: test-console screenshots identity-provider

identity-provider: tests/identity/node_modules/.package-lock.json

test-console: $(VENV) identity-provider
	$(PYTEST) tests/console

# Every page that the tests meet: light and dark, wide and narrow.
screenshots: $(VENV) identity-provider
	VEILML_SCREENSHOTS=build/screenshots $(PYTEST) tests/console

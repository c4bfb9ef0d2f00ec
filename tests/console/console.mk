.PHONY: test-console screenshots

test-console: $(VENV)
	$(PYTEST) tests/console

# Every page that the tests meet: light and dark, wide and narrow.
screenshots: $(VENV)
	VEILML_SCREENSHOTS=build/screenshots $(PYTEST) tests/console

.PHONY: test-browser test-pages

# Everything that runs in Chromium: the TypeScript client on a page of another origin, and the console.
test-browser: test-pages test-console

test-pages: $(VENV) servers typescript
	$(PYTEST) tests/browser $(ARGS)

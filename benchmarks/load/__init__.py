"""Load tests that run the real client protocol and check every label. See docs/load-testing.md."""

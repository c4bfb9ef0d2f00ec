"""The web console: pages served from the person's own machine, on top of the SDK."""

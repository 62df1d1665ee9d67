"""The stages that run once: open, join, fit and build. Serving and random cut-offs run them too."""

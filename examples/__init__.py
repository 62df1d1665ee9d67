"""Four published shapes of event models, each as a spec and a small model. Run one as `python -m examples.NAME`."""

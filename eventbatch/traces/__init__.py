"""LLM request traces, replayed as datasets of synthetic prompts."""

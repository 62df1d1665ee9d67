"""Adapters for other projects' formats and models.

A folder in a standard's layout comes in, and an ordinary spec goes out. Predictions go back out in that standard's
files. Each adapter is thin, and imports no library of its standard.
"""

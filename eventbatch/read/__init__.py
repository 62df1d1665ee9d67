"""The read stage: files and frames become typed columns on the device."""

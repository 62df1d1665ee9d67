"""What a backend must offer, and the plain data that crosses between it and shared code."""

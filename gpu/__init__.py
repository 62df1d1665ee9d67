"""The CuPy and cuDF backend. Its libraries come from a `Runtime`: the real ones, or the emulator's."""

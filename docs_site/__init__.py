"""The manual as a site. The code and the pages in `docs/` come in, and HTML goes out.

`reference.py` makes the pages of `docs/reference/` from the code's own descriptions. `staging.py` copies the manual and
the files that it links to, `navigation.py` orders the pages, and Zensical renders them.

Start reading at `build.py`.
"""

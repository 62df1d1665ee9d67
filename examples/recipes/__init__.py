"""What the pages of `docs/recipes` need in place of your own files and servers."""

# Zensical's settings. `build.py` adds the folders and the navigation.
site_name: eventbatch
site_description: Event tables in, PyTorch batches out, already on the GPU.
# Links name their HTML files, so that the pages can also be read from a disk.
use_directory_urls: false
extra_css: [site.css]
validation:
  invalid_links: true
  invalid_link_anchors: true
theme:
  # The reader's own fonts are used, so that a page loads nothing from another host.
  font: false
  features:
    - content.code.copy
    - navigation.footer
    - navigation.indexes
    - navigation.tabs
    - search.highlight
    - toc.follow
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: lucide/sun, name: Switch to dark colours}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: lucide/moon, name: Switch to light colours}
# Only what GitHub also renders, so that a page reads the same in both places.
markdown_extensions:
  - tables
  - toc: {permalink: true, toc_depth: 3}
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences

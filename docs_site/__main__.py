"""`python -m docs_site` writes `docs/reference/`, and builds the site in `build/docs/site/`."""

import sys
from pathlib import Path

from docs_site.build import build_site, write_reference
from docs_site.staging import BrokenSiteError

ROOT = Path(__file__).resolve().parents[1]

write_reference(ROOT / "docs" / "reference")
try:
    site = build_site(ROOT, ROOT / "build" / "docs").relative_to(ROOT)
except BrokenSiteError as error:
    sys.exit(str(error))
print(f"The site is in {site}. To read and search it, run: python -m http.server --bind 127.0.0.1 -d {site}")

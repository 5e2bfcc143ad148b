"""Keywords as people mistype them."""

import re
import unicodedata


def bare_word(text: str) -> str:
    """Without case, punctuation, spaces or full-width forms."""
    return re.sub(r"\W", "", unicodedata.normalize("NFKC", text)).lower()

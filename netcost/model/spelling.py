"""Text that others chose, where its control characters would have an effect."""


def spelt_out(text: str) -> str:
    """With each invisible character as its escape, so that it ends no line and moves no cursor."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)

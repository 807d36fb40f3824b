"""Users' text, such as a strategy's name, made to stay text wherever it is shown."""


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)

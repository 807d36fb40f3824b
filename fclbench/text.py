"""Users' text, such as a strategy's name, made to stay text wherever it is shown."""

import html

_MARKDOWN = str.maketrans({char: f"\\{char}" for char in "\\`*_[]|~#$"})
_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "×": r"$\times$",
    }
)


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def for_markdown(text: str) -> str:
    return html.escape(printable(text), quote=False).translate(_MARKDOWN)


def for_latex(text: str) -> str:
    return printable(text).translate(_LATEX)


def for_spreadsheet(text: str) -> str:
    """An apostrophe keeps a spreadsheet from taking the cell for a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

"""A Pygments lexer for `.ram` programs and `.rasm` listings, under the name `ram`."""

from typing import ClassVar

from pygments.lexer import RegexLexer, bygroups, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Whitespace

_KEYWORDS = "break continue else for goto halt if import in require return while"
_BUILT_INS = "abs len max min mulhi print random"


class RamLexer(RegexLexer):
    """Words that are keywords in one position only, such as `input`, are names elsewhere."""

    name = "realram"
    aliases: ClassVar = ["ram", "rasm"]
    filenames: ClassVar = ["*.ram", "*.rasm"]
    tokens: ClassVar = {
        "root": [
            (r"\s+", Whitespace),
            (r"#.*", Comment.Single),
            (r'"(\\.|[^"\\\n])*"', String.Double),
            (r"(fn)(\s+)(\w+)", bygroups(Keyword, Whitespace, Name.Function)),
            (r"(param|input|output|const)(?=\s+(real|word)\b)", Keyword.Declaration),
            (r"(real|word)\b", Keyword.Type),
            (r"default(?=\s*\{)|(reverse|step|at)(?=[ \t]+[\w(])", Keyword),
            (words(_KEYWORDS.split(), suffix=r"\b"), Keyword),
            (r"(and|or|not)\b", Operator.Word),
            (words(_BUILT_INS.split(), suffix=r"(?=\()"), Name.Builtin),
            (r"0[xX][0-9a-fA-F]+|0[bB][01]+", Number),
            (r"(\d[\d_]*(\.(?!\.)[\d_]*)?|\.\d[\d_]*)([eE][+-]?\d+)?", Number),
            (r"\.\.|[-+*/%&|^~<>=!←×÷]+", Operator),
            (r"\.[a-z]+", Comment.Preproc),
            (r"[][(){},;:]", Punctuation),
            (r"[^\s\x00-/:-@[-^`{-\x7f]+", Name),
        ]
    }

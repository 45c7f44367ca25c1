from pygments.lexers import get_lexer_for_filename
from pygments.token import Error, Keyword, Name

import realram


def test_every_bundled_program_and_its_listing_is_lexed_without_error():
    for name, path in realram.bundled().items():
        for suffix, text in (
            (".ram", path.read_text("utf-8")),
            (".rasm", realram.load(name).listing()),
        ):
            tokens = get_lexer_for_filename(name + suffix).get_tokens(text)
            assert [word for kind, word in tokens if kind is Error] == []


def test_a_word_is_a_keyword_only_in_its_place():
    tokens = get_lexer_for_filename("a.ram").get_tokens("input real step\ninput = step")
    kinds = [kind for kind, word in tokens if word in ("input", "step")]
    assert kinds == [Keyword.Declaration, Name, Name, Name]

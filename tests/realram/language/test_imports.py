import pickle

import pytest

import realram
from circuits.support.errors import InputError


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        return name

    return write


def test_imports_are_found_beside_the_importer_and_may_form_a_cycle(write):
    write("lib/a.ram", 'import "b.ram"\nfn a(word k) -> word { return b(k) + 1 }\nreturn 99')
    write(
        "lib/b.ram", 'import "a.ram"\nfn b(word k) -> word { if k { return a(k - 1) }; return 0 }'
    )
    assert realram.load(write("main.ram", 'import "lib/a.ram"; return a(3)')).run().result == 4


def test_a_file_s_own_function_wins_without_changing_the_imported_ones(write):
    write("a.ram", "fn one() -> word { return 1 }; fn a() -> word { return one() }")
    text = 'import "a.ram"; fn one() -> word { return 10 }; return a() + one()'
    assert realram.load(write("main.ram", text)).run().result == 11


def test_two_imports_of_one_name_are_an_error_where_it_is_called(write):
    for name in "a.ram", "b.ram":
        write(name, "fn f() {}")
    with pytest.raises(realram.SourceError, match=r"both a\.ram and b\.ram"):
        realram.load(write("main.ram", 'import "a.ram"; import "b.ram"; f()'))


def test_an_imported_function_sees_no_top_level_variable(write):
    write("a.ram", "word k = 1\nfn f() -> word { return k }")
    with pytest.raises(realram.SourceError, match=r"a\.ram:2:.*only functions"):
        realram.load(write("main.ram", 'word k; import "a.ram"; return f()'))


def test_a_user_s_file_wins_over_the_library_and_a_folder_does_not(write):
    write("programs/dpp.ram", "return 1")
    write("dpp/notes.txt", "")
    assert realram.load("dpp").source == realram.bundled()["dpp"].read_text(encoding="utf-8")
    write("linalg.ram", "fn det() -> word { return 7 }")
    write("dpp.ram", 'import "linalg.ram"; return det()')
    assert realram.load("dpp").run().result == 7


def test_an_unknown_program_suggests_a_bundled_one():
    with pytest.raises(InputError, match="did you mean 'dpp'"):
        realram.load("dppp")


def test_files_saved_on_windows(write):
    assert realram.load(write("P.RAM", "\ufeff# é\r\nreturn 2 \r\n")).run().result == 2
    assert realram.load(write("P.RASM", "\ufeffR[0] <- 1\r\nhalt R[0]\r\n")).run().result == 1


def test_a_pickled_program_needs_no_file(write, tmp_path):
    write("a.ram", "fn a() -> word { return random(1000000) }")
    text = 'import "a.ram"; param word k default { k = a() }; param real c; return k + c'
    program = realram.load(write("main.ram", text)).bind(c="1/3", seed=5)
    pickled = pickle.dumps(program)
    for path in tmp_path.iterdir():
        path.unlink()
    assert pickle.loads(pickled).run() == program.run()

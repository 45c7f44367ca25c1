"""Finding the file that a name or an import means."""

import os
from pathlib import Path

from circuits.support.errors import InputError
from circuits.support.files import PathLike, read_text
from circuits.support.wording import suggestion

# Found by position: importing it could give a user's own folder of that name.
_LIBRARY = Path(__file__).resolve().parent.parent / "programs"


def bundled() -> dict[str, Path]:
    """The files of the bundled library, by name."""
    return {path.stem: path for path in sorted(_LIBRARY.glob("*.ram"))}


def find_program(name: PathLike, folder: str = "") -> str:
    """A user's own file wins over a bundled program. Either may be named without `.ram`."""
    name = os.fspath(name)
    for file in name, f"{name}.ram":
        path = os.path.join(folder, file)
        if os.path.exists(path) and not os.path.isdir(path):
            return path
    programs, stem = bundled(), name.removesuffix(".ram")
    if stem not in programs:
        missing = f"there is no file or bundled program named '{name}'"
        raise InputError(missing + suggestion(stem, programs))
    return str(programs[stem])


def find_import(request: tuple[str, str]) -> tuple[str, str]:
    """The path and the text of a file beside the importer, or else of a bundled one."""
    importer, name = request
    path = os.path.normpath(find_program(name, os.path.dirname(importer)))
    return path, read_text(path)

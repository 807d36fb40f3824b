"""A spreadsheet that lists image files, with a column for each thing that is known of them."""

from pathlib import Path

from xxhash import xxh3_128_hexdigest

from fclbench.data.checksum import checksum
from fclbench.data.image_files import FileTable, local_files, require_one_spelling
from fclbench.data.paths import Finder, find_image_folder
from fclbench.data.sheet import read_sheet
from fclbench.data.table import Column, fold, tidy
from fclbench.data.wording import some
from fclbench.errors import InputError
from fclbench.spec.source import Source
from fclbench.terminal import say


class ManifestOrigin:
    def __init__(self, path: Path, source: Source) -> None:
        self.name, self._path = path.name, path
        titles = [source.image, *source.label_columns]
        self._sheet = read_sheet(path, titles, source.sheet, source.encoding)
        self._written = self._filled(source.image)
        self._folder = source.image_folder or find_image_folder(path, self._written)
        if not self._folder.is_dir():
            raise InputError(f"There is no folder {self._folder}. Check data.image_folder.")
        self._finder = Finder(self._folder)

    def stamp(self) -> str:
        states = self._finder.states(self._written)
        return checksum(self._path) + xxh3_128_hexdigest(b";".join(states))

    def open(self, source: Source) -> FileTable:
        if encoding := self._sheet.guessed_encoding:
            say(f"Reading {self.name} as {encoding}. If names look wrong, set data.encoding.")
        columns = {}
        for title in source.label_columns:
            is_named = title in (source.label, source.task, source.client)
            may_be_empty = not is_named and title != source.split
            cells = self._sheet.cells(title) if may_be_empty else self._filled(title)
            spelled = {cell: tidy(cell) if is_named else fold(cell) for cell in set(cells)}
            columns[title] = Column.of_text([spelled[cell] for cell in cells])
            require_one_spelling(columns[title], repr(title), self._place)
        paths = list(map(self._finder.find, self._written))
        return FileTable(local_files(self._folder, paths), columns, self._place)

    def _place(self, row: int) -> str:
        return f"row {self._sheet.row_numbers[row]} of {self.name} ({self._written[row]})"

    def _filled(self, title: str) -> list[str]:
        cells = self._sheet.cells(title)
        if "" in cells:
            numbered = zip(self._sheet.row_numbers, cells, strict=True)
            empty = [f"row {number}" for number, cell in numbered if not cell]
            raise InputError(
                f"{self.name} has no {title!r} in {some(empty)}. Fill it in, or remove the row."
            )
        return cells

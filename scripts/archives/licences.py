"""The licences of other people's files, from the conda packages that they came in."""

import json
import shutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    licence: str
    files: frozenset[Path]
    prefix: Path
    unpacked: Path  # in the client's cache, which alone has the texts

    def copy_texts(self, folder: Path) -> None:
        if not self.unpacked.is_dir():
            sys.exit(
                f"error: the licence of {self.name} has left the conda client's cache; "
                f"delete {self.prefix} so that it is installed again"
            )
        if (self.unpacked / "info/licenses").is_dir():
            shutil.copytree(self.unpacked / "info/licenses", folder, dirs_exist_ok=True)
        for file in self.files:
            if file.is_relative_to(self.prefix / "share/licenses"):
                folder.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, folder / file.name)


def packages_in(prefix: Path) -> list[Package]:
    """Empty if the folder is not a conda environment."""
    records = [json.loads(path.read_text()) for path in sorted(prefix.glob("conda-meta/*.json"))]
    return [
        Package(
            record["name"],
            record["version"],
            record.get("license") or "see its folder",
            frozenset(prefix / file for file in record["files"]),
            prefix,
            Path(record["extracted_package_dir"]),
        )
        for record in records
    ]


class Notices:
    """Fills a folder with a subfolder of texts for each package, and a list."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def add_line(self, text: str) -> None:
        with (self.folder / "README.txt").open("a", encoding="utf-8") as notices:
            notices.write(text + "\n")

    def add(self, package: Package, use: str) -> None:
        package.copy_texts(self.folder / package.name)
        self.add_line(f"{package.name} {package.version} ({package.licence}): {use}")

    def add_built_in(self, prefix: Path, names: Iterable[str]) -> None:
        by_name = {package.name: package for package in packages_in(prefix)}
        for name in names:
            self.add(by_name[name], "compiled into the program")

    def add_owners(self, prefix: Path, files: Iterable[Path]) -> list[Path]:
        """Returns the files that no package owns."""
        left = set(files)
        for package in packages_in(prefix):
            if owned := left & package.files:
                self.add(package, ", ".join(sorted(file.name for file in owned)))
                left -= owned
        return sorted(left)

"""A folder or a data file that pyproject.toml omits works in a checkout, and not in a wheel."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]


def source_folders():
    """Each folder with files in it, by package name. `rglob` does not follow links."""
    return {
        ".".join((package, *file.parent.relative_to(ROOT / top).parts)): file.parent
        for package, top in SETUPTOOLS["package-dir"].items()
        for file in (ROOT / top).rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }


def test_every_source_folder_is_a_listed_package():
    folders = source_folders()
    assert sorted(SETUPTOOLS["packages"]) == sorted(folders)
    assert [name for name, folder in folders.items() if not (folder / "__init__.py").exists()] == []


def test_every_data_file_is_package_data():
    patterns = SETUPTOOLS["package-data"]
    omitted = set()
    for package, folder in source_folders().items():
        globs = ["*.py", ".*", *patterns.get("*", []), *patterns.get(package, [])]
        shipped = {file for glob in globs for file in folder.glob(glob)}
        omitted |= {file for file in folder.iterdir() if file.is_file()} - shipped
    assert omitted == set()


def test_the_links_in_fusec_lead_where_the_wheel_takes_its_folders_from():
    linked = {
        f"fusec.{link.name}": link.resolve()
        for link in (ROOT / "fusec").iterdir()
        if link.is_symlink()
    }
    mapped = {package: (ROOT / top).resolve() for package, top in SETUPTOOLS["package-dir"].items()}
    del mapped["fusec"]
    assert linked == mapped

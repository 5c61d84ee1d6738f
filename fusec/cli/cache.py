"""`fusec cache`."""

import time
from collections.abc import Sequence

import click

from fusec import caching
from fusec.cli import console
from fusec.runtime import disk_cache
from fusec.runtime.cache_folder import SECTIONS, CacheFolder, Entry
from fusec.runtime.memory import describe_bytes


def show() -> None:
    cache = CacheFolder(disk_cache.folder(), disk_cache.bound())
    entries = list(cache.entries())
    if not caching.is_on(report=console.note):
        console.note("compiled models are neither stored nor looked up")
    bound = describe_bytes(cache.bound) if cache.bound else "0 B, which turns the cache off"
    click.echo(f"folder: {cache.root}\nsize: {_size(entries)} of at most {bound}\n")
    sections = {name: [each for each in entries if each.section == name] for name in SECTIONS}
    rows = ((name, len(held), _size(held), SECTIONS[name]) for name, held in sections.items())
    console.table(("section", "entries", "size", "holds"), rows, numbers=("entries", "size"))
    _show_models(sections["plans"])


def _show_models(plans: Sequence[Entry]) -> None:
    models: dict[str | None, list[Entry]] = {}
    for entry in sorted(plans, key=lambda each: -each.used_ns):
        models.setdefault(entry.title, []).append(entry)
    if models:
        click.echo()
        rows = ((title, len(held), _size(held), _when(held[0])) for title, held in models.items())
        console.table(("model", "plans", "size", "last used"), rows, numbers=("plans", "size"))


def clear() -> None:
    cache = CacheFolder(disk_cache.folder(), bound=0)
    entries = list(cache.entries())
    for entry in entries:
        entry.path.unlink(missing_ok=True)
    if not cache.distrust():
        cache.sweep()
    click.echo(f"deleted {console.count(len(entries), 'file')} ({_size(entries)}) in {cache.root}")


def _size(entries: Sequence[Entry]) -> str:
    return describe_bytes(sum(entry.size for entry in entries))


def _when(entry: Entry) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.used_ns / 1e9))

"""Read a history's tags, and put them in order."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from opsweep.evidence.checked import Checked
from opsweep.evidence.comparison import side_of
from opsweep.problems import InputError
from opsweep.runs.order import in_order
from opsweep.samples import BAR, FORMER, Samples, read_samples

UNTAGGED = "untagged"


@dataclass(frozen=True)
class Tag:
    """What each host measured for a tag."""

    name: str
    path: str
    hosts: dict[str, Checked]
    taken_at: str = ""

    @property
    def first(self) -> Checked:
        """What speaks for the tag as a whole. It has a fault only if all have one."""
        return min(self.hosts.values(), key=lambda own: bool(own.fault))


def read_tags(files: Mapping[str, str], parts: bool, repo: str) -> tuple[list[Tag], bool]:
    """The tags, oldest first, and whether that order is known. One that cannot be used is a gap, and stops nothing."""
    tags: dict[str, Tag] = {}
    for name, path in files.items():
        for tag in _tags_in(name or UNTAGGED, path, parts):
            tags[tag.name if tag.name not in tags else f"{name}: {tag.name}"] = tag
    names, usable = list(tags), [name for name, tag in tags.items() if not tag.first.fault]
    order = in_order(usable, {name: tag.taken_at for name, tag in tags.items()}, repo)
    # An unreadable tag has no time. It stays where it came if the others do, and else it may be the newest.
    named = in_order(names, None, repo) or names
    known = [name for name in named if name in usable] == order
    names = named if known else [*(order or usable), *(name for name in names if name not in usable)]
    return [replace(tags[name], name=name) for name in names], order is not None


def like_for_like(tags: list[Tag], parts: bool) -> list[Tag]:
    """Beside files of the earlier form, newer tags also give the measure that those hold. Then any `parts` may go."""
    plain = next((tag.first for tag in reversed(tags) if tag.first.source.plain), None)

    def alike(own: Checked) -> Checked:
        if plain and own.former:
            old = own.as_before(plain)
            if old.holds_totals_of(own):
                own = old
            else:
                items, values = pd.concat([old.items, own.items]), np.vstack([old.values, own.values])
                own = replace(own, items=items, values=values, former={})
        if not parts and len(own.totals) < len(own.items):
            own = own.only((own.items["level"] == "total").to_numpy())
        return own

    return [replace(tag, hosts={host: alike(own) for host, own in tag.hosts.items()}) for tag in tags]


def _tags_in(name: str, path: str, parts: bool) -> Iterator[Tag]:
    """A file is a tag, unless its `tag` column has several."""
    try:
        samples = read_samples(path)
    except InputError as error:
        yield Tag(name, path, {"": Checked(fault=error.message)})
        return
    if not parts:
        wanted = pc.field("level") == "total"
        if FORMER in samples.table.column_names:  # an outermost part may have been a total then
            wanted |= (pc.field("parent") == "") & ~pc.match_substring(pc.field("item"), BAR)
        samples = replace(samples, table=samples.table.filter(wanted))
    tags = _split(samples, "tag")
    for tag, own in tags.items():
        hosts = {host: side_of(one) for host, one in _split(own, "host").items()}
        taken_at = min(filter(None, pc.unique(own.table["taken_at"]).to_pylist()), default="")
        yield Tag((tag or UNTAGGED) if len(tags) > 1 else name, path, hosts, taken_at)


def _split(samples: Samples, column: str) -> dict[str, Samples]:
    names = pc.unique(samples.table[column]).to_pylist()
    if len(names) < 2:
        return {"".join(names): samples}
    return {name: replace(samples, table=samples.table.filter(pc.field(column) == name)) for name in names}

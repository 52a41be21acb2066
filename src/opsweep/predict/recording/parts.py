"""Which writes a read depends on, in a tensor that is written in slices."""

from collections.abc import Hashable

from opsweep.predict.recording.boxes import NOBODY, Box, BoxIndex, covers, highest_mark, overlap


class Parts(BoxIndex):
    """Each slice is marked with the last write to it on each pipe."""

    def last_writers(self, box: Box, writer: int, writers_pipe: Hashable, has_data: bool) -> tuple[int, list[int]]:
        """The last write that filled the whole box (or NOBODY), and each pipe's last write to a part of it since.

        `writer` wrote all of the tensor. The search for a later filler is spared if the tensor `has_data` anyway, and
        one pipe's order already settles what to wait for.
        """
        writes, filler = self.last_writes(box), NOBODY
        if len(writes) == 1 and covers((only := next(iter(writes.values())))[0], box):
            filler = only[1]
        elif writes and not (has_data and len({*writes, writers_pipe} - {None}) == 1):
            filler = self.last_filler(box)
        filler = max(filler, writer)
        return filler, sorted(index for _, index in writes.values() if index > filler)

    def last_writes(self, box: Box) -> dict[Hashable, tuple[Box, int]]:
        """Each pipe's last write that overlaps the box and has not been replaced. A pipe ends its writes in order."""
        while len(found := self.highest(box, overlap)) > 1:
            newest = highest_mark(found.values())
            replaced = [
                (part, pipe)
                for pipe, (part, index) in found.items()
                if index < newest and self.highest(part, covers, above=dict.fromkeys(found, index))
            ]
            if not replaced:
                break
            for part, pipe in replaced:
                self.unmark(part, pipe)
        return found

    def last_filler(self, box: Box) -> int:
        return highest_mark(self.highest(box, covers).values())

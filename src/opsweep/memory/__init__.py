"""NPU memory, for any kind whose runs hold msprof's captures. A kind calls one function in each of its steps:

`summarise.add_memory` per run, `merge.write_memory` in the merge, and `plots.show_memory` with its figures.
"""

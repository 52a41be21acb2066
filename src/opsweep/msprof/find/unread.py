"""Files in a run that look like a profiler's but are not read, so that none is passed over in silence."""

import os
import re

from opsweep.msprof.database.connect import is_database, opened, require_export
from opsweep.msprof.find.names import DATABASE, OP_TABLES, OTHER_TABLES, TORCH_ENDING, folder_name
from opsweep.problems import InputError

TABLE = rf"(?:{'|'.join(OP_TABLES + OTHER_TABLES)})(?![a-z])[^.]*"
PACKED = r"\.(?:gz|tgz|tar|zip|7z|rar|xz|bz2|zst)"
# The first group is the name of the file or folder that would make this one a mere copy, less the second column.
FORMS = (
    (rf"({TABLE}\.csv|(?:msprof_|ascend_)\w+\.db)(?:{PACKED})+", "", "is packed. Unpack it."),
    (rf"((?:OP)?PROF_\w+|.*{TORCH_ENDING})(?:{PACKED})+", "", "is packed. Unpack it."),
    (rf"({TABLE}\.csv|(?:msprof_|ascend_)\w+\.db)\.(?:part|partial|tmp|crdownload)", "", "is still being copied."),
    (rf"({TABLE})\.(?:xlsx?|xlsm|ods|tsv|txt|parquet)", ".csv", "is not a .csv file. Save it as CSV (UTF-8)."),
    (
        rf".+[_ .-]((?:{'|'.join(OP_TABLES)})(?![a-z]).*\.csv)",
        "",
        "has a name that does not start with its table's. Rename it, as in op_summary_rank0.csv.",
    ),
)
UNREAD = [(re.compile(pattern, re.IGNORECASE), ending, why) for pattern, ending, why in FORMS]
# msprof's own working files, and what viewers leave in a capture.
WORKING_FOLDERS = ("sqlite", "analyze", "cluster_analysis_output")
BYSTANDERS = re.compile(r"(mindstudio|ascend)_insight.*|cluster.*|thumbs\.db", re.IGNORECASE)


def renamed_table(path: str) -> str:
    """For a file that has no table's name: DATABASE if it is an export, and nothing if it is none of the profiler's.

    Raises InputError if it looks like the profiler's but can't be read.
    """
    folder, name = os.path.split(path)
    if is_database(name) and folder_name(path) not in WORKING_FOLDERS and not BYSTANDERS.fullmatch(name):
        try:
            with opened(path) as database:
                require_export(database)
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}.", path) from error
        return DATABASE
    for pattern, ending, why in UNREAD:
        if (found := pattern.fullmatch(name)) and not os.path.exists(os.path.join(folder, found[1] + ending)):
            raise InputError(f"was not read, as it {why}", path)
    return ""

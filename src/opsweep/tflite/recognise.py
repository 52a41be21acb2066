"""Find TFLite profiler output among existing files, for `init --from`."""

from opsweep.runs.recognition import Found, Listing, by_folder
from opsweep.tflite.logs.detect import is_profile

HINT = "Add model (the .tflite file) and layers (its Keras JSON) to see time by layer"


def recognise(listing: Listing) -> list[Found]:
    return by_folder("tflite", filter(is_profile, listing.files), HINT)

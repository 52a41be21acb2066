"""What a tflite study's figures share: the settings' colours and the panels' titles."""

import pandas as pd

from opsweep.figures import PALETTE
from opsweep.section import shorten
from opsweep.tflite.settings import variant_of

MAX_VARIANTS = 4
PANEL = ["model", "device", "signature", "input_shapes"]


def colours_of(settings: pd.DataFrame) -> dict[str, str]:
    """By a setting's variant, and by its backend alone. A backend has the colour of its fewest threads."""
    ordered = settings.sort_values("num_threads", kind="stable").to_dict("records")
    backends = {variant_of(setting): variant_of(setting, with_threads=False) for setting in ordered}
    fewest = {backend: variant for variant, backend in reversed(backends.items())}
    variants = dict.fromkeys([*(fewest[backend] for backend in sorted(fewest)), *backends])
    colours = {variant: PALETTE[place % len(PALETTE)] for place, variant in enumerate(variants)}
    return colours | {backend: colours[variant] for backend, variant in fewest.items()}


def fewest_threads(graph: pd.DataFrame) -> pd.DataFrame:
    """Each backend at its fewest threads; or, if there is only one backend, its thread counts."""
    settings = graph.drop_duplicates("setting").sort_values("num_threads", kind="stable")
    backends = settings.drop_duplicates(["delegate", "with_xnn", "options"])
    chosen = (backends if len(backends) > 1 else settings).head(MAX_VARIANTS)
    variants = {setting["setting"]: variant_of(setting) for setting in chosen.to_dict("records")}
    return graph[graph["setting"].isin(variants)].assign(variant=lambda rows: rows["setting"].map(variants))


def title_of(panel: pd.DataFrame, table: pd.DataFrame, width: int = 70) -> str:
    """The panel's model, and whatever else tells it from the rest of the table."""
    first = panel.iloc[0]
    same_model = table[table["model"] == first["model"]]
    words = [first["model"], first["device"] * (table["device"].nunique() > 1)]
    words += [first[key] for key in ("signature", "input_shapes") if same_model[key].nunique() > 1]
    if "subgraph" in table and same_model.groupby("setting")["subgraph"].nunique().max() > 1:
        words.append(f"subgraph {first['subgraph']}")
    return shorten(", ".join(filter(None, words)), width)

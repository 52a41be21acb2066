"""instruction_cycle_consumption.html: each instruction's share of the busy cycles, as a page that needs no scripts."""

from html import escape
from pathlib import Path
from string import Template

from opsweep.predict.prediction import Prediction

TEMPLATE = Path(__file__).with_name("pie.html")
# Okabe and Ito's colours, which colour-blind readers can tell apart. Further instructions share the grey.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
GREY = "#999999"


def pie_page(prediction: Prediction) -> str:
    loads = sorted(prediction.instructions, key=lambda load: -load.cycles)
    busy = sum(load.cycles for load in loads)
    wedges, rows, turned = [], [], 0.0
    for rank, load in enumerate(loads):
        colour, share = COLOURS[rank] if rank < len(COLOURS) else GREY, load.cycles / busy
        wedges.append(f"{colour} {turned:.3%} {turned + share:.3%}")
        turned += share
        rows.append(
            f'<tr><td><i style="background: {colour}"></i>{escape(load.name)}</td><td>{load.cycles:,}</td>'
            f"<td>{prediction.us(load.cycles):.4f}</td><td>{share:.1%}</td></tr>"
        )
    page = Template(TEMPLATE.read_text(encoding="utf-8"))
    return page.substitute(wedges=", ".join(wedges) or GREY, rows="\n".join(rows), summary=escape(str(prediction)))

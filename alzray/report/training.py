"""How each network's fits went."""

import pandas as pd

from alzray.report import footnotes
from alzray.report.cells import Panel
from alzray.report.results import Results
from alzray.report.sheet import ReportTable

SHOWN = {
    "label": "Model",
    "state": "State",
    "not_trained": "Not trained",
    "still_improving": "Improving",
    "epochs": "Epochs",
    "first_loss": "First",
    "lowest_loss": "Lowest",
    "guessing_loss": "Guessing",
    "validation_loss": "Validation",
}


def training_table(results: Results) -> ReportTable | None:
    rows = [{"variant": name, "label": results.labels[name], **vars(one)} for name, one in results.training.items()]
    if not rows:
        return None
    data = pd.DataFrame(rows)
    for row in rows:
        row |= {name: f"{row[name]} of {row['fits']}" for name in ("not_trained", "still_improving")}
        row["epochs"] = f"{row['epochs']:g}"
    return ReportTable("How training went", data, [Panel.select("", rows, SHOWN)], footnotes.notes(results, "training"))

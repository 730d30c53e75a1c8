"""What a model uses in the clinical table: its SHAP values, as figures and as a file."""

from urllib.parse import quote

import pandas as pd

from alzray.explain.explained import Explained
from alzray.explain.shap_figures import shap_summary, waterfall
from alzray.explain.shapley import Shapley
from alzray.tasks.classification import COLUMN_PREFIX


def draw_shap(explained: Explained) -> None:
    model = explained.model
    shapley = Shapley(model, explained.subjects)
    dropped = [name for name in explained.record.features if name not in shapley.background]
    notes = [shapley.method]
    if dropped:
        notes.append(f"Dropped by the vote, so without effect: {', '.join(dropped)}.")
    about = f"Over {len(shapley.subjects)} of {len(explained.test)} test subjects."
    explained.say(f"SHAP. {about} {' '.join(notes)}")
    subjects = list(dict.fromkeys([*shapley.subjects, explained.subject]))
    found = {subject: shapley.explain(subject) for subject in explained.each(subjects, "SHAP")}
    outputs = [column.removeprefix(COLUMN_PREFIX) for column in model.task.columns]
    quantities = list(map(explained.words.quantity, outputs))

    if explained.can_share(shapley.subjects):
        shared = [found[subject] for subject in shapley.subjects]
        categories = {feature.name for feature in model.table.features if feature.kind == "category"}
        figure = shap_summary(shared, categories, quantities, explained.text("SHAP", about, *notes))
        explained.share(figure, "shap")

    output = int(explained.prediction.argmax())
    figure = waterfall(found[explained.subject], output, quantities[output], explained.subject_text("SHAP", *notes))
    explained.keep_private(figure, "shap")
    file = explained.run.subject_files / f"shap_{quote(explained.variant, safe='')}.parquet"
    rows = [
        (one.subject.name, name, column, value, one.base[index], one.prediction[index])
        for one in found.values()
        for index, name in enumerate(outputs)
        for column, value in one.values[index].items()
    ]
    table = pd.DataFrame(rows, columns=["subject", "class", "column", "shap", "base", "prediction"])
    file.write_table(table.assign(marks=", ".join(explained.manifest.marks)))
    explained.say(f"Wrote {file}")

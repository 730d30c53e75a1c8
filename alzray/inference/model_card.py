"""An export's model card: what the model is, what it needs, how it scored, and its limits."""

from alzray.config.recipe import Recipe
from alzray.inference.predict import SeedModels
from alzray.inference.withheld import is_withheld
from alzray.report import footnotes
from alzray.report.cells import Panel, marked, with_interval
from alzray.report.methods.models import describe
from alzray.report.methods.sections import Section, as_markdown, methods_words
from alzray.report.prose import task_words, words
from alzray.report.results import Results
from alzray.report.sheet import markdown_text


def model_card(results: Results, variant: str, recipe: Recipe | None, models: SeedModels, *, has_code: bool) -> str:
    """Returns the card as Markdown. `recipe` is the exported one, and None for a baseline."""
    model = describe(results, variant, recipe)
    columns = {column.feature.name: column for one in models.by_seed.values() for column in one.table.columns}
    text = words(
        "methods/model_card",
        results=results,
        run=methods_words(results),
        task=task_words(results.task),
        model=model,
        seeds=len(models.by_seed),
        has_code=has_code,
        is_withheld=is_withheld,
    )
    inputs = [[name, column.feature.unit, text.in_training(column)] for name, column in columns.items()]
    splits = [split for split in results.splits if (variant, split) in results.predictions]
    notes = [*footnotes.scoring(results, results.splits), *footnotes.states(results, [variant])]
    sections = [
        Section("Limits", text.limits),
        Section("Model", text.built, panels=[model.table]),
        Section("Inputs", text.inputs, panels=[Panel("", ["Feature", "Unit", "In training"], inputs)]),
        Section("Scores", " ".join([text.scores, *notes]), panels=[_scores(results, variant, one) for one in splits]),
        Section("Training data", text.data),
        Section("Software", text.software),
    ]
    title = marked(results.label(variant, "test"), results.manifest.marks)
    return "\n\n".join([f"# {markdown_text(title)}", markdown_text(text.about), text.use, as_markdown(sections)])


def _scores(results: Results, variant: str, split: str) -> Panel:
    """The model's main scores, and the baselines'."""
    metrics = results.task.main_metrics
    rows = []
    for name in dict.fromkeys([variant, *results.of_kind("baseline")]):
        scored = results.predictions.get((name, split))
        if scored:
            cells = [with_interval(scored.mean(one), *scored.interval(one), results.digits(one)) for one in metrics]
            rows.append([results.label(name, split), *cells])
    return Panel(footnotes.mean_heading(results, split), ["Model", *map(results.heading, metrics)], rows)

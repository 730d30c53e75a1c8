"""Renders the report's prose from the templates in `report/templates`."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from alzray.report import cells
from alzray.tasks.task import Task

MOST_QUOTED = 5


def count(number: int, noun: str) -> str:
    """A number with its noun, as in "1 fit" and "1,200 fits"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def listed(words: Iterable[str], conjunction: str = "and") -> str:
    """Joins words as in "a, b and c"."""
    *first, last = list(words) or ["none"]
    if not first:
        return last
    return f"{', '.join(first)} {conjunction} {last}"


def quoted(labels: Iterable[str], most: float = MOST_QUOTED) -> str:
    """Lists labels in quotation marks. Of more than `most`, it names the first few."""
    words = [f"“{label}”" for label in labels]
    if len(words) > most:
        words[MOST_QUOTED:] = [f"{len(words) - MOST_QUOTED} more"]
    return listed(words)


def paragraphs(text: str) -> list[str]:
    """Splits rendered text at each ¶. A paragraph that repeats is given once."""
    return list(filter(None, dict.fromkeys(map(cells.one_line, text.split("¶")))))


# Most templates are rendered once, so they are not worth optimising.
TEMPLATES = Environment(
    loader=PackageLoader("alzray.report"), autoescape=select_autoescape(), undefined=StrictUndefined, optimized=False
)
TEMPLATES.filters.update(count=count, listed=listed, quoted=quoted, paragraphs=paragraphs)
TEMPLATES.filters.update(number=cells.number, signed=cells.signed, p_text=cells.p_text)
TEMPLATES.filters.update(percent="{:.0%}".format, thousands="{:,}".format)
TEMPLATE_NAMES = TEMPLATES.list_templates()


def words(template: str, **values: Any) -> Any:
    """The variables and macros of `templates/TEMPLATE.jinja`, as attributes."""
    return TEMPLATES.get_template(f"{template}.jinja").make_module(values)


def task_words(task: Task) -> Any:
    """The words of `templates/tasks/KIND.jinja`. A task inherits those that it lacks from its base classes."""
    found: dict[str, Any] = {}
    for base in reversed(type(task).__mro__):
        template = f"tasks/{vars(base).get('kind')}"
        if f"{template}.jinja" in TEMPLATE_NAMES:
            found |= vars(words(template, task=task))
    return SimpleNamespace(**found)

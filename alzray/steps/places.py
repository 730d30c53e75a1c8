"""`evaluation.splits`: the places that people had in an earlier run."""

from alzray.errors import InputError
from alzray.plan.splits import Earlier
from alzray.runs.folder import RunFolder


def earlier_places(location: str | None) -> Earlier | None:
    if location is None:
        return None
    run = RunFolder.at(location)
    try:
        run.manifest()
    except InputError as error:
        raise InputError(f"evaluation.splits: {error}") from None
    people = run.people()
    return Earlier(str(run), dict(zip(people["subject"], people["test"], strict=True)), run.splits())

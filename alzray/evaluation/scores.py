"""A sweep's scores, as a DataFrame."""

from pandas import DataFrame

from alzray.evaluation.predictions import ByPlace, Score


def scores_frame(predictions: ByPlace) -> DataFrame:
    """A row per `variant`, `split` and `metric`, with `mean`, `sd`, `low`, `high` and `subjects`.

    The predictions keep their scores, so those that were scored before cost nothing.
    """
    rows = [(*place, *score) for place, own in predictions.items() for score in own.scores]
    return DataFrame(rows, columns=["variant", "split", *Score._fields])

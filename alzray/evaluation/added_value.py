"""Whether the MRI adds: only if a fused model beats the clinical baseline and both of its image controls."""

from collections.abc import Mapping

from alzray.config.sweep import CLINICAL_BASELINES, SHUFFLED_IMAGES, WITHOUT_IMAGES
from alzray.evaluation.comparisons import Verdict


def mri_answer(verdicts: Mapping[str, Verdict]) -> str:
    """The answer's code, given the fused model's verdict against each reference that is complete."""
    baselines = [verdicts[name] for name in CLINICAL_BASELINES if name in verdicts]
    if not baselines:
        return "unasked"
    needed = {baselines[0], verdicts.get(SHUFFLED_IMAGES), verdicts.get(WITHOUT_IMAGES)}
    if needed == {Verdict.BETTER}:
        return "adds" if baselines[-1] == Verdict.BETTER else "adds_but_not_to_volumes"
    if Verdict.SELECTED in needed:
        return "selected"
    if baselines[0] == Verdict.WORSE:
        return "worse"
    if needed & {Verdict.UNCLEAR, Verdict.WORSE}:
        return "not_shown"
    if baselines[0] == Verdict.BETTER and None in needed:
        return "needs_controls"
    return "unknown"

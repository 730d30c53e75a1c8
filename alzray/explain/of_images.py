"""What a model uses in the image: Grad-CAM, a linear model's weights, or the attention over a bag."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from alzray.explain import NotApplicableError
from alzray.explain.explained import Explained
from alzray.explain.gradcam import GradCam
from alzray.explain.image_figures import TileRow, attention_bars, attention_lines, heat_grid
from alzray.explain.outcomes import Outcome
from alzray.explain.subjects import ScoredSubject, evenly
from alzray.explain.tiles import SliceView, Tile, VolumeView
from alzray.explain.weights import estimator_weights, network_weights
from alzray.inference.estimator import LoadedEstimator
from alzray.inference.predict import refitted
from alzray.inference.predictor import LoadedNetwork
from alzray.inputs.input import IMAGES, Input
from alzray.inputs.volume import VolumeInput
from alzray.models.network import MultimodalNetwork
from alzray.report.results import SMALLEST_SHOWN
from alzray.training.voxel_inputs import spread_over

MOST_SLICES = 10
MOST_ATTENDED = 5
FULL_COLOUR = 99.9  # the percentile of the weights' sizes


def draw_gradcam(explained: Explained) -> None:
    if isinstance(explained.model, LoadedEstimator):
        raise NotApplicableError("No Grad-CAM: an estimator has no gradient.")
    own = GradCam.of(explained.model, explained.subject)
    cams = _with_twin(explained, own)
    view = _view(explained)
    notes = [own.resolution, view.note]
    names = [""]
    if len(cams) == 2:
        labels = (f"“{explained.manifest.variants[name].label}”" for name in cams)
        notes.append(f"The models are {' and '.join(labels)}.")
        names = ["With CBAM", "Without CBAM"]
    by_name = dict(zip(names, cams.values(), strict=True))

    if explained.can_share(explained.subjects.test):
        anatomy = _mean_image(explained)
        rows = [row for name, cam in by_name.items() for row in _mean_rows(explained, name, cam, anatomy)]
        about = "Evidence for each test subject's own class"
        if not explained.model.task.classes:
            lower, higher = (outcome.name for outcome in explained.outcomes)
            about = f"Evidence for {lower} in the lower half of the test subjects, and for {higher} in the upper"
        figure_text = explained.text("Mean Grad-CAM", f"{about}, averaged, on their mean image.", *notes)
        explained.share(heat_grid(rows, "Share of the map's peak", figure_text), "gradcam_mean")

    outcome = explained.predicted
    images = _images(explained, explained.subject)
    shown = _shown_slices(explained, len(images))
    rows = []
    for name, cam in by_name.items():
        maps = cam.maps(explained.subject, outcome.direction)
        if isinstance(view, VolumeView):
            rows.append((name, view.of_means(images[0], maps[0])))
        else:
            rows.append((name, view.of_slices(images, maps, shown)))
    where = f", in {len(shown)} of {len(images)} slices" if isinstance(view, SliceView) else ""
    figure_text = explained.subject_text("Grad-CAM", f"Evidence for {outcome.name}, as predicted{where}.", *notes)
    explained.keep_private(heat_grid(rows, "Share of peak", figure_text), "gradcam")


def draw_weights(explained: Explained) -> None:
    model = explained.model
    test = explained.subjects.test
    if not explained.can_share(test):
        raise NotApplicableError("No map of weights: it is drawn on the mean of the test subjects.")
    view = _view(explained)
    outcomes = explained.outcomes[1:] if len(explained.outcomes) == 2 else explained.outcomes
    sides = _images(explained, explained.subject).shape[1:]
    if isinstance(model, LoadedEstimator):
        weights = estimator_weights(model, outcomes, sides)
    else:
        weights = network_weights(model, outcomes, explained.each(test, "Weights"), sides)
    sizes = np.abs(weights[weights != 0])
    weights = (weights / (np.percentile(sizes, FULL_COLOUR) if sizes.size else 1)).clip(-1, 1)

    count = weights.shape[1]  # above 1 for the slices of a bag, which lie side by side
    images = (_images(explained, subject) for subject in test)
    anatomy = sum(one[spread_over(one, count)] if count > 1 else one.mean(0, keepdims=True) for one in images)
    anatomy = np.asarray(anatomy) / len(test)
    rows = []
    for outcome, maps in zip(outcomes, weights, strict=True):
        if isinstance(view, VolumeView):
            tiles = view.of_means(anatomy[0], maps[0])
        elif count > 1:
            tiles = view.of_slices(anatomy, maps, evenly(count, MOST_SLICES))
        else:
            tiles = [view.tile("", anatomy[0], maps[0], view.only_plane)]
        rows.append((f"For {outcome.name}", tiles))
    what = "more grey matter" if model.recipe.model.backbone == "grey_matter" else "a brighter image"
    notes = [f"In red, {what} speaks for the outcome, and in blue against it. The image is the test subjects' mean."]
    if isinstance(model, LoadedNetwork) and (model.recipe.model.hidden or model.recipe.model.pooling == "attention"):
        notes.append("The model is not linear, so these are its mean gradients over the test subjects.")
    notes += ["A weight may also serve to cancel noise elsewhere.", view.note]
    figure = heat_grid(_in_one_row(rows), "Relative weight", explained.text("Weights", *notes), signed=True)
    explained.share(figure, "weights")


def has_attention(model: LoadedNetwork | LoadedEstimator) -> bool:
    network = model.network if isinstance(model, LoadedNetwork) else None
    has_pooling = isinstance(network, MultimodalNetwork) and network.pooling is not None
    return has_pooling and model.recipe.model.pooling == "attention"


def attention_over(model: LoadedNetwork | LoadedEstimator, subject: ScoredSubject) -> np.ndarray:
    """Each slice's share."""
    assert isinstance(model, LoadedNetwork) and isinstance(model.network, MultimodalNetwork)
    with torch.no_grad():
        shares = model.network.slice_shares(model.images_of(subject.scan), model.clinical(subject.values))
    return shares[0].cpu().numpy()


def draw_attention(explained: Explained) -> None:
    view = _view(explained)
    assert isinstance(view, SliceView)
    test = explained.subjects.test
    if explained.can_share(test):
        shares = {subject: attention_over(explained.model, subject) for subject in explained.each(test, "Attention")}
        means = {
            _group_name(outcome): _mean_by_position([shares[subject] for subject in outcome.subjects])
            for outcome in explained.outcomes
        }
        about = f"The mean share of each slice, where at least {SMALLEST_SHOWN} test subjects of a group have it."
        names = [view.heading(index) for index in range(max(map(len, means.values())))]
        explained.share(attention_lines(means, names, explained.text("Attention over the slices", about)), "attention")

    own = attention_over(explained.model, explained.subject)
    images = _images(explained, explained.subject)
    shown = np.sort(np.argsort(-own, kind="stable")[:MOST_ATTENDED])
    tiles = view.of_slices(images, np.zeros_like(images), shown)
    about = f"Above are the {len(shown)} slices that count most."
    figure_text = explained.subject_text("Attention", about, view.note)
    names = [view.heading(index) for index in range(len(own))]
    explained.keep_private(attention_bars(own, names, tiles, figure_text), "attention")


def _mean_by_position(shares: Sequence[np.ndarray]) -> np.ndarray:
    lengths = sorted(map(len, shares), reverse=True)
    count = lengths[SMALLEST_SHOWN - 1] if len(lengths) >= SMALLEST_SHOWN else 0
    return np.array([np.mean([one[index] for one in shares if len(one) > index]) for index in range(count)])


def _with_twin(explained: Explained, own: GradCam) -> dict[str, GradCam]:
    """By variant, with CBAM first."""
    variants = explained.manifest.variants
    recipe = variants[explained.variant].recipe
    cams = {explained.variant: own}
    if not recipe or recipe.model.network:
        return cams
    cbam = recipe.model.cbam
    wanted = recipe.model_copy(update={"model": recipe.model.model_copy(update={"cbam": not cbam})})
    twins = [name for name, record in variants.items() if record.kind == "model" and record.recipe == wanted]
    for name in twins:
        refits = [fit for fit in variants[name].fits if fit.split == "test"]
        if refits and all(explained.run.fit(fit.key).done() for fit in refits):
            model = refitted(explained.run, name)[explained.seed].model
            assert isinstance(model, LoadedNetwork)
            twin = {name: GradCam.of(model, explained.subject)}
            return cams | twin if cbam else twin | cams
    setting = f"`model.cbam: {str(not cbam).lower()}`"
    how = f"add a variant that differs only in {setting} (ResNets and cnn3d only), and sweep again"
    if twins:
        how = f"sweep again with --only {twins[0]}"
    explained.say(f"To see Grad-CAM with and without CBAM side by side, {how}.")
    return cams


def _mean_rows(explained: Explained, name: str, cam: GradCam, anatomy: np.ndarray) -> list[TileRow]:
    view = _view(explained)
    outcome_of = {subject: outcome for outcome in explained.outcomes for subject in outcome.subjects}
    sums = {outcome: np.zeros_like(anatomy) for outcome in explained.outcomes}
    for subject in explained.each(explained.subjects.test, "Grad-CAM"):
        sums[outcome_of[subject]] += view.means(cam.maps(subject, outcome_of[subject].direction))
    rows = []
    for outcome, total in sums.items():
        heat = total / (total.max() or 1) if len(outcome.subjects) >= SMALLEST_SHOWN else None
        rows.append((_group_name(outcome), view.of_means(anatomy, heat)))
    if len(rows[0][1]) == 1:
        return _in_one_row(rows, name)
    return [(f"{name}: {group}" if name else group, tiles) for group, tiles in rows]


def _in_one_row(rows: Sequence[TileRow], name: str = "") -> list[TileRow]:
    """Rows of a single tile go side by side, under their names."""
    if len(rows[0][1]) > 1:
        return list(rows)
    tiles: list[Tile] = [replace(tile, heading=heading) for heading, (tile,) in rows]
    return [(name, tiles)]


def _group_name(outcome: Outcome) -> str:
    return f"{outcome.group} (n = {len(outcome.subjects)})"


def _shown_slices(explained: Explained, count: int) -> np.ndarray:
    """Under attention, those that count most."""
    if not has_attention(explained.model):
        return evenly(count, MOST_SLICES)
    return np.sort(np.argsort(-attention_over(explained.model, explained.subject), kind="stable")[:MOST_SLICES])


def _source(explained: Explained) -> Input:
    model = explained.model
    source = model.inputs[IMAGES] if isinstance(model, LoadedNetwork) else model.source
    assert source
    return source


def _view(explained: Explained) -> SliceView | VolumeView:
    source = _source(explained)
    subjects = explained.subjects
    if isinstance(source, VolumeInput):
        return VolumeView(source.grid, subjects.left_is_known)
    return SliceView(source.recipe.image, subjects.slice_planes, subjects.left_is_known)


def _images(explained: Explained, subject: ScoredSubject) -> np.ndarray:
    """(slices, size, size) or (1, X, Y, Z), as the model gets them."""
    source = _source(explained)
    images = source.decode(torch.tensor(source.transform(subject.scan))).numpy()
    return images.reshape(-1, *images.shape[-3 if isinstance(source, VolumeInput) else -2 :])


def _mean_image(explained: Explained) -> np.ndarray:
    view = _view(explained)
    test = explained.subjects.test
    return np.asarray(sum(view.means(_images(explained, subject)) for subject in test)) / len(test)

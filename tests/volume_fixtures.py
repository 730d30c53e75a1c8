"""Small cohorts of volumes on disk."""

from pathlib import Path

import nibabel as nib
import numpy as np
import yaml

from alzray.cohort.synthetic import CAVITY, HIPPOCAMPI, LARGEST_RADIUS, synthetic_cohort


def write_volumes(folder, images, labels=None, prefix="S", **settings):
    """A cohort of these NIfTI images, by default aligned ones of alternating classes."""
    folder = Path(folder)
    (folder / "volumes").mkdir(parents=True)
    rows = ["ID,Age,Diagnosis"]
    for number, image in enumerate(images):
        nib.save(image, folder / f"volumes/{prefix}{number:03}.nii")
        label = ("NC", "AD")[number % 2] if labels is None else labels[number]
        rows.append(f"{prefix}{number:03},{60 + number % 23},{label}")
    (folder / "table.csv").write_text("\n".join(rows) + "\n")
    content = {"table": "table.csv", "images": "volumes", "subject": "ID", "label": "Diagnosis", "space": "aligned"}
    (folder / "cohort.yaml").write_text(yaml.safe_dump(content | settings))
    return folder


def noise_images(count, shape=(10, 12, 8), spacing=(3, 3, 3), seed=0):
    """Unrelated volumes with values from 0.2 to 0.8."""
    voxels = np.random.default_rng(seed).uniform(0.2, 0.8, (count, *shape)).astype(np.float32)
    return [nib.Nifti1Image(one, np.diag([*spacing, 1.0])) for one in voxels]


def synthetic_images(subjects, seed=0, side=18):
    """The synthetic cohort's volumes as T1 scans in MNI space, and their diagnoses."""
    cohort = synthetic_cohort(subjects, slices=1, side=8, seed=seed, image_noise=0.3, volume_side=side)
    rng = np.random.default_rng(seed)
    images = []
    for source in cohort.volumes.sources:
        texture = rng.uniform(0.6, 1.1, source.grid.shape)  # or the phantoms would be taken for one brain
        images.append(nib.Nifti1Image((800 * source.voxels() * texture).astype(np.float32), source.grid.affine))
    return images, list(cohort.scans["diagnosis"])


def planted_region(side):
    """The pixels of a synthetic slice that carry the signal."""
    x, y = np.meshgrid(np.linspace(-1, 1, side), np.linspace(-1, 1, side))
    return np.any([np.hypot(x - cx, y - cy) < 0.3 for cx, cy in HIPPOCAMPI], axis=0)


def planted_region_3d(grid):
    """The voxels of a synthetic volume that carry the signal."""
    x, y, z = np.ix_(*(grid.centres(axis) - CAVITY[axis] for axis in range(3)))
    return np.sqrt(x**2 + y**2 + z**2) < LARGEST_RADIUS

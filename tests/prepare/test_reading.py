import gzip
import shutil

import nibabel as nib
import numpy as np
import pytest
from prepare.scan_files import phantom, reoriented, save, save_dicom, save_enhanced_dicom

from alzray.cohort.images.dicom import find_series
from alzray.cohort.images.files import find_files
from alzray.cohort.images.reading import open_header, read_scan
from alzray.cohort.images.scan import ScanError, make_upright

HEAD = phantom(size=8)


def assert_is_head(path):
    scan = make_upright(read_scan(path))
    np.testing.assert_array_equal(scan.voxels, HEAD.get_fdata())
    np.testing.assert_allclose(scan.affine, HEAD.affine, atol=1e-3)


@pytest.fixture
def dicom(tmp_path):
    pytest.importorskip("SimpleITK")
    return save_dicom(HEAD, tmp_path / "series")


@pytest.mark.parametrize("codes", ["RAS", "LAS", "LIA", "PSR", "IRP"])
@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.mgz", "a.hdr", "a.img.gz", "A.NII"])
def test_any_format_and_orientation_gives_the_same_upright_scan(tmp_path, codes, name):
    assert_is_head(save(reoriented(HEAD, codes), tmp_path / name))


@pytest.mark.parametrize("codes", ["LPS", "LPI", "PIR", "PIL", "LIP"])
def test_dicom_gives_the_same_upright_scan(tmp_path, codes):
    pytest.importorskip("SimpleITK")
    folder = save_dicom(reoriented(HEAD, codes), tmp_path / "series")
    (folder / "notes.txt").write_text("not DICOM")
    assert_is_head(folder)


def test_dicom_in_one_file_of_many_frames(tmp_path):
    sitk = pytest.importorskip("SimpleITK")
    image = sitk.ReadImage(str(save(reoriented(HEAD, "LPS"), tmp_path / "a.nii")), sitk.sitkInt16)
    image.SetMetaData("0008|0060", "MR")
    (tmp_path / "series").mkdir()
    sitk.WriteImage(image, str(tmp_path / "series" / "all.dcm"))
    assert_is_head(tmp_path / "series")


def test_a_fourth_axis_of_one_and_a_nan_background_are_ordinary(tmp_path):
    voxels = np.where(HEAD.get_fdata() > 0, HEAD.get_fdata(), np.nan)[..., None]
    assert_is_head(save(nib.Nifti1Image(voxels, HEAD.affine), tmp_path / "a.nii"))


def test_only_a_header_that_says_so_counts_as_oriented(tmp_path):
    voxels = HEAD.get_fdata()
    assert read_scan(save(HEAD, tmp_path / "nifti.img")).oriented
    assert not read_scan(save(nib.AnalyzeImage(voxels, None), tmp_path / "analyze.img")).oriented
    assert not read_scan(save(nib.Nifti1Image(voxels, None), tmp_path / "bare.nii")).oriented


@pytest.mark.parametrize("kept", [0, 0.001, 0.1, 0.7])
@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.mgz", "a.img"])
def test_truncated_files(tmp_path, name, kept):
    path = save(HEAD, tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ScanError, match="truncated"):
        read_scan(path)


@pytest.mark.parametrize(
    ("voxels", "cause"),
    [
        (np.ones((8, 8, 8, 3), np.uint8), "4-D series.*8×8×8×3"),
        (np.ones((8, 8, 1), np.uint8), "single slice"),
        (np.zeros((8, 8, 8), np.uint8), "blank"),
        (np.full((8, 8, 8), np.nan), "blank"),
        (np.ones((8, 8, 8), np.complex64), "grey-scale"),
    ],
)
def test_what_is_not_one_volume(tmp_path, voxels, cause):
    with pytest.raises(ScanError, match=cause):
        read_scan(save(nib.Nifti1Image(voxels, np.eye(4)), tmp_path / "a.nii"))


def test_too_many_voxels_are_refused_from_the_header_alone(tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((30_000, 30_000, 30_000))
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(2000)))
    with pytest.raises(ScanError, match=r"too many voxels.*200,000,000"):
        open_header(tmp_path / "a.nii.gz")


def test_dicom_with_a_slice_missing(dicom):
    (dicom / "9.dcm").unlink()
    with pytest.raises(ScanError, match="missing or damaged"):
        read_scan(dicom)


@pytest.mark.parametrize("lost", [20, 1000, 1800])
def test_dicom_with_a_slice_truncated(dicom, lost):
    (dicom / "9.dcm").write_bytes((dicom / "9.dcm").read_bytes()[:-lost])
    with pytest.raises(ScanError, match="missing or damaged"):
        read_scan(dicom)


@pytest.mark.parametrize(("options", "cause"), [({}, "4-D series"), ({"series": "1.2.3"}, "several DICOM series")])
def test_dicom_with_two_volumes(dicom, options, cause):
    save_dicom(nib.Nifti1Image(HEAD.get_fdata() + 1, HEAD.affine), dicom, prefix="again", **options)
    with pytest.raises(ScanError, match=cause):
        read_scan(dicom)


def test_a_dicom_slice_that_was_saved_twice_counts_once_and_a_stray_one_is_named(dicom, tmp_path):
    shutil.copy(dicom / "9.dcm", dicom / "9 (copy).dcm")
    assert_is_head(dicom)
    other = save_dicom(nib.Nifti1Image(HEAD.get_fdata() + 1, HEAD.affine), tmp_path / "other")
    shutil.copy(other / "7.dcm", dicom / "stray.dcm")
    with pytest.raises(ScanError, match=r"one position.*stray\.dcm"):
        read_scan(dicom)


@pytest.mark.parametrize("codes", ["LPS", "PIR", "LIP"])
def test_enhanced_dicom_frames_have_their_own_scaling_and_position(tmp_path, codes):
    image = reoriented(HEAD, codes)
    shuffled = np.random.default_rng(0).permutation(image.shape[2])
    save_enhanced_dicom(image, tmp_path / "series" / "IM_0001", shuffled)
    assert_is_head(tmp_path / "series")
    assert [image.parts for image in find_files(tmp_path).images] == [("series",)]


def test_enhanced_dicom_in_several_files(tmp_path):
    path = save_enhanced_dicom(HEAD, tmp_path / "a.dcm", range(HEAD.shape[2]))
    shutil.copy(path, tmp_path / "a (copy).dcm")
    assert_is_head(tmp_path)
    save_enhanced_dicom(HEAD, tmp_path / "b.dcm", range(HEAD.shape[2])[::-1])
    with pytest.raises(ScanError, match="4-D series"):
        read_scan(tmp_path)


def test_the_plain_t1_is_taken_from_a_folder_of_several_series(tmp_path):
    other = nib.Nifti1Image(HEAD.get_fdata()[::-1], HEAD.affine)
    descriptions = ["MPRAGE_ND", "MPRAGE", "MPRAGE", "T2 FLAIR", "MPRAGE +C"]
    for number, description in enumerate(descriptions, start=8):
        image = HEAD if number == 9 else other
        tags = {"SeriesInstanceUID": f"1.2.{number}", "SeriesNumber": number, "SeriesDescription": description}
        save_enhanced_dicom(image, tmp_path / f"{20 - number}.dcm", range(HEAD.shape[2]), **tags)
    assert_is_head(tmp_path)


def test_enhanced_dicom_with_compressed_frames(tmp_path):
    path = save_enhanced_dicom(HEAD, tmp_path / "series" / "a.dcm", range(HEAD.shape[2]))
    gdcm = pytest.importorskip("gdcm")
    reader = gdcm.ImageReader()
    reader.SetFileName(str(path))
    assert reader.Read()
    change = gdcm.ImageChangeTransferSyntax()
    change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.JPEGLosslessProcess14_1))
    change.SetInput(reader.GetImage())
    assert change.Change()
    file = reader.GetFile()
    file.GetDataSet().Replace(change.GetOutput().GetDataElement())
    file.GetHeader().SetDataSetTransferSyntax(change.GetTransferSyntax())
    file.GetHeader().Remove(gdcm.Tag(2, 0x10))
    writer = gdcm.Writer()
    writer.SetFile(file)
    writer.SetFileName(str(path))
    assert writer.Write() and b"1.2.840.10008.1.2.4.70" in path.read_bytes()
    assert_is_head(path.parent)


@pytest.mark.parametrize(
    ("frames", "lost_bytes", "cause"),
    [
        ([*range(20), *range(20)], 0, "4-D series"),
        ([*range(9), *range(10, 20)], 0, "missing"),
        (range(20), 900, "damaged"),
    ],
)
def test_enhanced_dicom_that_is_not_one_whole_volume(tmp_path, frames, lost_bytes, cause):
    path = save_enhanced_dicom(HEAD, tmp_path / "a.dcm", frames)
    path.write_bytes(path.read_bytes()[: path.stat().st_size - lost_bytes])
    with pytest.raises(ScanError, match=cause):
        read_scan(tmp_path)


def test_a_folder_without_dicom_and_a_lone_dicom_file(dicom):
    with pytest.raises(ScanError, match="without DICOM"):
        find_series(dicom.parent)
    with pytest.raises(ScanError, match="folder of DICOM files"):
        open_header(dicom / "0.dcm")

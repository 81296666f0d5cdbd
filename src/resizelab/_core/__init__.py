"""Sizes, resizer settings, their bands, and small checks. Never imports torch."""

from .bands import (
    FILTERS,
    Band,
    BandPair,
    Levels,
    band_macs,
    bilinear_bands,
    blur_taps,
    muller_bands,
    work_levels,
)
from .center_crop import WHOLE_IMAGE, CenterCrop, CenterCropLike, Placement, as_center_crop
from .checks import check_choice, check_class_names, check_number
from .extras import explaining_extras
from .files import atomic_file, clear_drafts
from .sizes import Size, SizeLike, as_size, is_finite
from .spec import (
    FIXED_RESIZERS,
    PRESETS,
    Crop,
    MullerSpec,
    check_params,
    crop_pixels,
    fixed_resizer,
    preset,
    work_resizer,
)
from .stand_in import stand_in
from .text import describe, distinct_names, printable, size_name
from .windows import block_outputs, dense_windows

__all__ = [
    "FILTERS",
    "FIXED_RESIZERS",
    "PRESETS",
    "WHOLE_IMAGE",
    "Band",
    "BandPair",
    "CenterCrop",
    "CenterCropLike",
    "Crop",
    "Levels",
    "MullerSpec",
    "Placement",
    "Size",
    "SizeLike",
    "as_center_crop",
    "as_size",
    "atomic_file",
    "band_macs",
    "bilinear_bands",
    "block_outputs",
    "blur_taps",
    "check_choice",
    "check_class_names",
    "check_number",
    "check_params",
    "clear_drafts",
    "crop_pixels",
    "dense_windows",
    "describe",
    "distinct_names",
    "explaining_extras",
    "fixed_resizer",
    "is_finite",
    "muller_bands",
    "preset",
    "printable",
    "size_name",
    "stand_in",
    "work_levels",
    "work_resizer",
]

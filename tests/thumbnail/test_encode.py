import io

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from resizelab.thumbnail.encode import encode


@given(arrays(np.uint8, st.tuples(st.integers(1, 40), st.integers(1, 40), st.just(3))))
def test_two_decoders_read_the_exact_pixels_from_a_png(pixels):
    content = encode(pixels, "png")
    Image.open(io.BytesIO(content)).verify()
    np.testing.assert_array_equal(Image.open(io.BytesIO(content)), pixels)
    np.testing.assert_array_equal(
        cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB), pixels
    )

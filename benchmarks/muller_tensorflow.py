"""MULLER beside a TensorFlow graph of the same formula, 512 to 224. Needs `pip install tensorflow-cpu`.

python benchmarks/muller_tensorflow.py
"""

import os
from functools import partial

import numpy as np
import torch
from timing import median_ms, print_header, print_row

import resizelab as rl

RESIZER = rl.Muller.preset("resnet50", value_range=(-1, 1)).requires_grad_(False)
RESIZER(torch.zeros(3, 512, 512))  # load the kernel first: TensorFlow brings a second LLVM

os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"  # its fast convolutions, which are off on some processors
import tensorflow as tf  # noqa: E402

TAPS = np.exp(-0.5 * np.arange(-2, 3, dtype=np.float32) ** 2)
TAPS /= TAPS.sum()


def depthwise(filters, images):
    for taps in filters:
        images = tf.nn.depthwise_conv2d(images, np.tile(taps[:, :, None, None], (3, 1)), [1] * 4, "SAME")
    return images


def shifted_sums(images):
    padded = tf.pad(images, [(0, 0), (2, 2), (2, 2), (0, 0)])
    rows = tf.add_n([tap * padded[:, at : at + 512] for at, tap in enumerate(TAPS)])
    return tf.add_n([tap * rows[:, :, at : at + 512] for at, tap in enumerate(TAPS)])


def formula(blur, images):
    out = finer = tf.image.resize(images, (224, 224))
    for alpha, beta in RESIZER.params.tolist():
        images = blur(images)
        coarser = tf.image.resize(images, (224, 224))
        out, finer = out + tf.tanh(alpha * (coarser - finer) + beta), coarser
    return out


GRAPHS = {
    "two 1-D convolutions": tf.function(partial(formula, partial(depthwise, [TAPS[:, None], TAPS[None]]))),
    "one 2-D convolution": tf.function(partial(formula, partial(depthwise, [np.outer(TAPS, TAPS)]))),
    "shifted sums, blur under XLA": tf.function(
        partial(formula, tf.function(shifted_sums, jit_compile=True))
    ),
}

if __name__ == "__main__":
    print_header("Batch", "TensorFlow's graph", "ms an image", "resizelab", "Ratio")
    for batch in (1, 16):
        pixels = torch.rand(batch, 512, 512, 3) * 2 - 1
        ours = partial(RESIZER, pixels.permute(0, 3, 1, 2))
        theirs = {name: partial(graph, tf.constant(pixels.numpy())) for name, graph in GRAPHS.items()}
        for graph in theirs.values():
            np.testing.assert_allclose(ours().permute(0, 2, 3, 1), graph(), atol=1e-3)
        ms = median_ms(theirs | {"ours": ours}, seconds=1)
        for name in GRAPHS:
            print_row(batch, name, ms[name] / batch, ms["ours"] / batch, f"{ms[name] / ms['ours']:.1f}x")

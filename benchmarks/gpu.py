"""Check the Triton kernels against the CPU, then time them and the plain back end.

    python benchmarks/gpu.py

It needs an NVIDIA GPU with 32 GB, and exits with 1 if a check fails. With TRITON_INTERPRET=1 it rehearses on
the CPU at tiny sizes, which tests this script and measures nothing.
"""

import itertools
import math
import os
import sys
import time
import traceback
from contextlib import contextmanager
from functools import partial

import plain_torch
import torch
import torch.nn.functional as F
import torchvision
import triton
from accelerate import Accelerator
from timing import median_ms, print_header, print_row

import resizelab as rl
from resizelab.data.batches import Batches
from resizelab.models import build_backbone
from resizelab.nn.device import to_device
from resizelab.runs.recipe import Recipe
from resizelab.shape import shape_summary
from resizelab.tasks.classify import Classification
from resizelab.train.trainer import Trainer

REHEARSAL = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = torch.device("cpu" if REHEARSAL else "cuda")
FLOATS = (torch.float32, torch.bfloat16, torch.float16)
LAYOUTS = {"NCHW": torch.contiguous_format, "channels-last": torch.channels_last}
PARAMS = torch.tensor([[1.892, -0.014], [-11.295, 0.003]])
WEIGHTS = torch.tensor([0.6, 0.4])

BATCH, SOURCE, SIZE = (1, 12, 5) if REHEARSAL else (256, 512, 224)
# The first adaptor of VGG-16 at 32 pixels and of ResNet-50 at 224: batch, channels, side, side after it.
BLENDS = [(1, 8, 4, 3)] if REHEARSAL else [(128, 64, 32, 22), (32, 64, 224, 128)]
MANY_VALUES = 100 if REHEARSAL else 2**31


class NeedsGpu(Exception):
    """A check or a figure that a rehearsal cannot give."""


def need_gpu():
    if REHEARSAL:
        raise NeedsGpu


def random_images(shape, dtype=torch.float32, layout="NCHW", device=DEVICE):
    images = torch.empty(shape, dtype=dtype, device=device, memory_format=LAYOUTS[layout])
    return images.random_(256) if dtype == torch.uint8 else images.uniform_()


def muller(size, **settings):
    return lambda params, images: rl.muller_resize(images, params, size, **settings)


def blend(size):
    return lambda weights, *branches: rl.blend_resize(branches, weights, size)


def passes(backend, function, *inputs):
    """The result, and the gradient of half its sum of squares for each float input."""
    leaves = [each.detach().requires_grad_(each.is_floating_point()) for each in inputs]
    with rl.use_backend(backend):
        out = function(*leaves)
        return out.detach(), *torch.autograd.grad(out, [x for x in leaves if x.requires_grad], out.detach())


def error(got, want):
    """The largest difference, relative to the largest expected value where that is above 1."""
    errors = [
        (a.cpu().double() - b).abs().max() / b.abs().max().clamp(1) for a, b in zip(got, want, strict=True)
    ]
    return torch.stack(errors).max().item()


def tolerance(dtype):
    return 1e-4 if dtype in (torch.float32, torch.uint8) else 4 * torch.finfo(dtype).eps


def on_cpu(function, *inputs):
    return passes("auto", function, *(x.cpu().double() if x.is_floating_point() else x.cpu() for x in inputs))


def examples(dtype=torch.float32, layout="NCHW", source=None, size=None):
    """One call of each operator: the function and its inputs."""
    source, size = source or (SOURCE, SOURCE), size or SIZE
    yield muller(size), PARAMS.to(DEVICE), random_images((2, 3, *source), dtype, layout)
    if dtype != torch.uint8:
        sides = [(side + 1) // 2 for side in source], source
        yield blend(size), WEIGHTS.to(DEVICE), *(random_images((2, 8, *s), dtype, layout) for s in sides)


def check_values(dtype, layout):
    odd = (
        [((7, 5), (1, 9))] if REHEARSAL else [((1, 1), (3, 1)), ((53, 71), (61, 31)), ((941, 941), (10, 10))]
    )
    calls = [call for shapes in [(None, None), *odd] for call in examples(dtype, layout, *shapes)]
    errors = [error(passes("triton", *call), on_cpu(*call)) for call in calls]
    return all(each <= tolerance(dtype) for each in errors), f"error {max(errors):.1e}"


def check_other_forms():
    """The kernels' remaining variants: other layer counts, strided views, odd channel counts."""
    side = 6 if REHEARSAL else 90
    images, size = random_images((2, 11, side, side), layout="channels-last"), side // 2
    calls = [
        (
            muller(size, base="lanczos3", padding="zeros"),
            torch.randn(4, 2, device=DEVICE),
            images[:1, :2, 1:],
        ),
        (muller(size, work_size=side - 1), PARAMS[:1].to(DEVICE), images[:1, :3, ::2, ::2]),
        (blend(size), torch.rand(3, device=DEVICE), images[:, :, 2:], images[:, :, :3], images),
    ]
    errors = [error(passes("triton", *call), on_cpu(*call)) for call in calls]
    return all(each <= 1e-4 for each in errors), f"error {max(errors):.1e}"


def check_many_values():
    """Input, output and gradients all pass 2^31 values. The last image must be what it is on its own."""
    side, errors = 4 if REHEARSAL else 256, []
    images = random_images((MANY_VALUES // (3 * side**2) + 2, 3, side, side), torch.float16)
    for function, first in ((muller(side), PARAMS[1:]), (blend(side), WEIGHTS[:1])):
        out, _, grad = passes("triton", function, first.to(DEVICE), images)
        errors.append(error([out[-1:], grad[-1:]], on_cpu(function, first, images[-1:])[::2]))
        del out, grad
    limit = tolerance(images.dtype)
    return all(each <= limit for each in errors), f"{images.numel():,} values, error {max(errors):.1e}"


def check_repeats():
    runs = [[passes("triton", *call) for _ in range(2 if REHEARSAL else 10)] for call in examples()]
    same = all(all(map(torch.equal, first, other)) for first, *others in runs for other in others)
    return same, "values and gradients, bit for bit"


def check_no_recompilation():
    def run(*shapes):
        for layout in LAYOUTS:
            for call in examples(torch.float32, layout, *shapes):
                passes("triton", *call)

    run()
    compiled = []
    with triton.knobs.runtime.scope():
        triton.knobs.runtime.jit_cache_hook = lambda **details: compiled.append(details["fn"].name)
        run((2, 3), (1, 1))
        need_gpu()
        run((33, 47), (16, 32))
        run((700, 16), (9, 51))
    return not compiled, f"{len(compiled)} new kernels"


@contextmanager
def forbid_synchronisation():
    need_gpu()
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def check_no_synchronisation():
    calls = [*examples(source=(37, 41), size=19), *examples(torch.uint8, source=(39, 43), size=19)]
    with forbid_synchronisation():
        for call in calls:
            passes("triton", *call)
    return True, "on shapes not seen before"


def check_training_steps(backend):
    """`fit`'s step, with MULLER and adaptors: sizes must follow the fused optimizer's writes."""
    recipe = Recipe(lr=1e-3, warmup=0, resizer_interval=2, shape_interval=3)
    backbone = build_backbone("paper_vgg16", 2, image_size=4, width=1 / 64)
    model = to_device(rl.adapt(rl.Resized(backbone, rl.Muller(4), quantize=True), 6), DEVICE)
    trainer = Trainer(model, Classification("ab"), recipe, 100, Accelerator(cpu=REHEARSAL))
    pixels = random_images((2, 6, 6, 3), torch.uint8, device="cpu").numpy()
    batches = Batches(pixels, torch.arange(2), recipe, batch_size=2, steps=9, seed=(0,), device=DEVICE)
    scales = set()
    with rl.use_backend(backend):
        epoch = batches.epoch(0)
        for index in range(0, batches.steps, recipe.shape_interval):
            trainer.step(next(epoch), index)
            scales.add(tuple(shape_summary(model)["scales"]))
            for later in range(1, recipe.shape_interval):
                trainer.step(next(epoch), index + later)
    return len(scales) == 3, f"3 shape steps gave {len(scales)} sets of scales"


def run_checks():
    checks = {
        f"{str(dtype).removeprefix('torch.')}, {layout}": partial(check_values, dtype, layout)
        for dtype, layout in itertools.product((*FLOATS, torch.uint8), LAYOUTS)
    }
    checks |= {
        "Other layers, views and channels": check_other_forms,
        "More than 2^31 values": check_many_values,
        "Deterministic": check_repeats,
        "No recompilation for another size": check_no_recompilation,
        "No synchronisation": check_no_synchronisation,
        "Sizes follow shape steps, plain": partial(check_training_steps, "plain"),
        "Sizes follow shape steps, Triton": partial(check_training_steps, "triton"),
    }
    print_header("Check", "Result", "Detail")
    failures = 0
    for name, check in checks.items():
        try:
            passed, detail = check()
        except NeedsGpu:
            print_row(name, "not run", "needs a GPU")
            continue
        except Exception as problem:  # time on a GPU is scarce: the other checks still run
            traceback.print_exc()
            passed, detail = False, type(problem).__name__
        print_row(name, "passed" if passed else "FAILED", detail)
        failures += not passed
    return failures


def muller_formula(params, images):
    """MULLER with its default settings, as one would write it in torch: through full-size blurred images."""
    taps = torch.exp(-0.5 * (torch.arange(5.0, device=images.device) - 2) ** 2)
    blur = (torch.outer(taps, taps) / taps.sum() ** 2).expand(3, 1, 5, 5)
    resize = partial(F.interpolate, size=(SIZE, SIZE), mode="bilinear", antialias=True)
    images = images * (2 / 255 if images.dtype == torch.uint8 else 2) - 1
    out = finer = resize(images)
    for layer in range(len(params)):
        images = F.conv2d(F.pad(images, (2, 2, 2, 2), "replicate"), blur, groups=3)
        coarser = resize(images)
        out, finer = out + torch.tanh(params[layer, 0] * (coarser - finer) + params[layer, 1]), coarser
    return out / 2 + 0.5


def blend_formula(size, weights, half, full):
    resize = partial(F.interpolate, size=(size, size), mode="bilinear", align_corners=True)
    return weights[0] * resize(half) + weights[1] * resize(full)


def compiled(function):
    torch.compiler.reset()  # or the many shapes here would pass the limit of recompilations
    return torch.compile(
        function, dynamic=False, fullgraph=True, backend="aot_eager" if REHEARSAL else "inductor"
    )


def using(backend, function):
    def call(*arguments):
        with rl.use_backend(backend):
            return function(*arguments)

    return call


def forward_only(function, *inputs):
    return torch.no_grad()(lambda: function(*inputs))


def with_backward(function, *inputs):
    grad = torch.randn_like(function(*inputs))
    return lambda: torch.autograd.grad(function(*inputs), [x for x in inputs if x.requires_grad], grad)


def milliseconds(candidates):
    """Ten calls between waits, so that launches overlap the GPU's work as they do in training."""
    if REHEARSAL:
        return median_ms(candidates, seconds=0)
    tens = {name: lambda call=call: [call() is None for _ in range(10)] for name, call in candidates.items()}
    return {name: ms / 10 for name, ms in median_ms(tens, wait=torch.cuda.synchronize).items()}


def peak_mib(call):
    """The most memory that the call holds at once, beyond what was there before it."""
    if REHEARSAL:
        return math.nan
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return (torch.cuda.max_memory_allocated() - before) / 2**20


def report(name, ours, peer, theirs, *, at_least=None, at_most=None, unit="ms"):
    """`at_least` bounds their figure over ours, and `at_most` ours over theirs."""
    if at_least:
        ratio, target, met = f"{theirs / ours:.2f}x", f"at least {at_least:g}x", theirs / ours >= at_least
    elif at_most:
        ratio, target, met = f"{ours / theirs:.1%}", f"at most {at_most:.0%}", ours / theirs <= at_most
    else:
        ratio, target, met = f"{theirs / ours:.2f}x", "none", None
    verdict = "" if met is None or REHEARSAL else "met" if met else "MISSED"
    print_row(name, f"{ours:.3f} {unit}", peer, f"{theirs:.3f} {unit}", ratio, target, verdict)


def resnet50_step_ms():
    """As it is trained for speed: bfloat16 and channels-last."""
    model = torchvision.models.resnet50().to(DEVICE, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, fused=True)
    images = random_images((max(BATCH, 2), 3, SIZE, SIZE), layout="channels-last")
    labels = torch.randint(1000, (len(images),), device=DEVICE)

    def step():
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=not REHEARSAL):
            loss = F.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return milliseconds({"step": step})["step"]


def time_muller(dtype, layout, step_ms):
    name = f"MULLER, {str(dtype).removeprefix('torch.')}, {layout}"
    inputs = (
        PARAMS.to(DEVICE, copy=True).requires_grad_(),
        random_images((BATCH, 3, SOURCE, SOURCE), dtype, layout),
    )
    functions = {
        "ours": using("triton", muller(SIZE)),
        "compiled formula": compiled(muller_formula),
        "formula": muller_formula,
        "plain back end": using("plain", muller(SIZE)),
    }
    with torch.no_grad():
        # Loose, because cuDNN blurs in tf32.
        torch.testing.assert_close(functions["ours"](*inputs), muller_formula(*inputs), atol=0.05, rtol=0)
    # Summed as float32 words, since torch would convert bytes first.
    words = inputs[1].as_strided((inputs[1].numel(),), (1,)).view(torch.float32)
    forward = milliseconds({n: forward_only(f, *inputs) for n, f in functions.items()} | {"read": words.sum})
    steps = {n: with_backward(f, *inputs) for n, f in functions.items()}
    both = milliseconds(steps)

    for label, times in (("forward", forward), ("forward and backward", both)):
        for peer, target in (("compiled formula", 4), ("formula", None), ("plain back end", None)):
            report(f"{name}, {label}", times["ours"], peer, times[peer], at_least=target)
    target = 0.6 if dtype == torch.float32 else None  # from bytes, the output alone is 3/4 of the input
    report(f"{name}, forward", forward["ours"], "reading the input", forward["read"], at_least=target)
    report(f"{name}, forward and backward", both["ours"], "ResNet-50 step", step_ms, at_most=0.02)
    for peer in ("formula", "plain back end"):
        report(
            f"{name}, peak memory",
            peak_mib(steps["ours"]),
            peer,
            peak_mib(steps[peer]),
            at_most=0.25,
            unit="MiB",
        )


def time_blend(count, channels, side, size, dtype, layout):
    name = f"blend {count}x{channels}x{side}x{side} to {size}, {str(dtype).removeprefix('torch.')}, {layout}"
    branches = [random_images((count, channels, n, n), dtype, layout) for n in (side // 2, side)]
    inputs = [each.requires_grad_() for each in (WEIGHTS.to(DEVICE, copy=True), *branches)]
    formula = partial(blend_formula, size)
    functions = {
        "ours": using("triton", blend(size)),
        "formula": formula,
        "compiled formula": compiled(formula),
    }
    times = milliseconds({n: with_backward(f, *inputs) for n, f in functions.items()})
    for peer, target in (("formula", 3), ("compiled formula", 2)):
        report(f"{name}, forward and backward", times["ours"], peer, times[peer], at_least=target)


def main():
    if not REHEARSAL and not torch.cuda.is_available():
        sys.exit("There is no CUDA device. To rehearse on the CPU, set TRITON_INTERPRET=1.")
    started = time.monotonic()
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    hardware = "A rehearsal: these times mean nothing" if REHEARSAL else torch.cuda.get_device_name()
    print(f"{hardware}. torch {torch.__version__}, Triton {triton.__version__}")
    failures = run_checks()

    step_ms = resnet50_step_ms()
    print(f"\nMULLER resizes {BATCH}x3x{SOURCE}x{SOURCE} to {SIZE}. The targets are for an H100.")
    print_header("Case", "Triton", "Peer", "Peer's figure", "Ratio", "Target", "Verdict")
    for dtype, layout in (
        (torch.float32, "NCHW"),
        (torch.float32, "channels-last"),
        (torch.uint8, "channels-last"),
    ):
        time_muller(dtype, layout, step_ms)
    for shape in BLENDS:
        time_blend(*shape, torch.float32, "NCHW")
        time_blend(*shape, torch.bfloat16, "channels-last")
    print("\nThe plain back end, beside dense matrices.")
    plain_torch.compare([(BATCH, (SOURCE, SOURCE), SIZE, None)], DEVICE, milliseconds, peak_mib)
    print(f"\n{failures} checks failed; {time.monotonic() - started:.0f} s in all.")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()

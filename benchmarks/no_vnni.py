"""Check the int8 path on an emulated CPU without VNNI: python benchmarks/no_vnni.py MODEL SURVEY

It needs qemu-x86_64-static, from Debian's qemu-user-static.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from lake_localizer.core.settings import Runtime
from lake_localizer.localization.keyframes import encoder
from lake_localizer.localization.sessions import Graph

CPU = Runtime(provider="cpu", threads=1)


def compute(model: Path, folder: Path) -> None:
    given = np.load(folder / "given.npz")
    product = Graph(model / encoder.PRODUCT_GRAPH, CPU)
    # Full 8-bit operands saturate exactly where there is no VNNI, which shows what kind of kernel ran.
    saturates = product(np.full((16, 64), 255, np.uint8), np.full((64, 16), 127, np.int8))[0, 0] != 127 * 127 * 64
    tokens = encoder.open_encoder(model, CPU)(given["pixels"])
    np.savez(folder / "found.npz", saturates=saturates, tokens=tokens, product=product(given["rows"], given["columns"]))


def check(model: Path, survey: Path) -> None:
    from lake_localizer import open_survey

    pixels, rng = next(open_survey(survey).frames()).image.decode(encoder.IMAGE_SIZE), np.random.default_rng(0)
    rows, columns = rng.choice([-encoder.LIMIT, encoder.LIMIT], (2, 256, 256))
    with TemporaryDirectory() as folder:
        np.savez(
            f"{folder}/given.npz",
            pixels=pixels,
            rows=(rows + encoder.ZERO).astype(np.uint8),
            columns=columns.astype(np.int8),
        )
        subprocess.run(
            ["qemu-x86_64-static", "-cpu", "Haswell", sys.executable, __file__, model, folder, "inside"], check=True
        )
        found = dict(np.load(f"{folder}/found.npz"))
    exact = Graph(model / encoder.FLOAT_GRAPH, CPU)(pixels)
    native = encoder.open_encoder(model, CPU)(pixels)

    def cosine(tokens: np.ndarray) -> float:
        return np.mean((tokens * exact).sum(-1) / np.linalg.norm(tokens, axis=-1) / np.linalg.norm(exact, axis=-1))

    assert found["saturates"], "the emulated CPU has VNNI"
    assert (found["product"] == rows @ columns).all() and cosine(found["tokens"]) > cosine(native) - 0.005
    print(f"Mean cosine with the float tokens: {cosine(found['tokens']):.3f} without VNNI, {cosine(native):.3f} here")


if __name__ == "__main__":
    (compute if sys.argv[3:] else check)(Path(sys.argv[1]), Path(sys.argv[2]))

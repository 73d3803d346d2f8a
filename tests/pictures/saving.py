import io

from PIL import Image

from tests.manual import ROOT

FOLDER = ROOT / "docs" / "pictures"


def save_png(name, png):
    """With few colours, which makes the file about four times smaller."""
    image = Image.open(io.BytesIO(png)).convert("RGB")
    image.quantize(128, Image.Quantize.FASTOCTREE).save(FOLDER / f"{name}.png", optimize=True)

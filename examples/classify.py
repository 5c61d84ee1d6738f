"""Name what is in a picture, with ResNet-18 compiled from resnet18.fg.

pip install ".[examples]"
python examples/classify.py cat.jpg
"""

import json
from pathlib import Path
from typing import Any

import click
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image, ImageOps

import fusec

MODEL = "timm/resnet18.a1_in1k"
LABELS = "microsoft/resnet-50"  # The same ImageNet classes; timm's config does not name them.


def config_of(repository: str) -> dict[str, Any]:
    return json.loads(Path(hf_hub_download(repository, "config.json")).read_bytes())


def preprocess(picture: Image.Image, recipe: dict[str, Any]) -> NDArray[np.float32]:
    """Scale the picture, crop its centre and normalise it, channels first."""
    side = recipe["input_size"][-1]
    scaled_side = int(side / recipe["crop_pct"])
    resampling = Image.Resampling[recipe["interpolation"].upper()]
    square = ImageOps.fit(picture.convert("RGB"), (scaled_side, scaled_side), resampling)
    margin = (scaled_side - side) // 2
    pixels = np.asarray(square)[margin : margin + side, margin : margin + side] / 255
    return ((pixels - recipe["mean"]) / recipe["std"]).transpose(2, 0, 1).astype(np.float32)


@click.command()
@click.argument("picture", type=click.Path(exists=True, dir_okay=False))
def main(picture: str) -> None:
    """Print the five likeliest classes of PICTURE."""
    image = preprocess(Image.open(picture), config_of(MODEL)["pretrained_cfg"])
    weights = hf_hub_download(MODEL, "model.safetensors")
    resnet = fusec.compile(Path(__file__).with_name("resnet18.fg"), weights=weights)

    (logits,) = resnet(image[None])

    odds = np.exp(logits - logits.max())
    labels = config_of(LABELS)["id2label"]
    for label in np.argsort(-odds)[:5]:
        print(f"{odds[label] / odds.sum():6.1%}  {labels[str(label)]}")


if __name__ == "__main__":
    main()

"""Models from torchvision and timm with seeded random weights, and from Hugging Face with their trained ones."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Recipe:
    name: str
    side: int = 128
    opset: int = 17
    dynamo: bool = False  # PyTorch's newer exporter, which spells many things differently
    free_axes: bool = False
    options: dict[str, Any] = field(default_factory=dict)


NO_BACKBONE = {"weights_backbone": None}
FEW_BOXES = {**NO_BACKBONE, "num_classes": 4}

TORCHVISION = [
    Recipe("squeezenet1_1", opset=7),
    Recipe("googlenet", opset=10, options={"init_weights": False, "aux_logits": False}),
    Recipe("inception_v3", 139, opset=11, options={"init_weights": False, "aux_logits": False}),
    Recipe("densenet121", opset=9),
    Recipe("resnext50_32x4d", opset=13, free_axes=True),
    Recipe("shufflenet_v2_x1_0", opset=11, free_axes=True),
    Recipe("mnasnet1_0"),
    Recipe("mobilenet_v3_small", opset=12),
    Recipe("efficientnet_b0", opset=20, dynamo=True),
    Recipe("regnet_y_400mf"),
    Recipe("convnext_tiny", opset=13),
    Recipe("swin_t", 224),
    Recipe("deeplabv3_mobilenet_v3_large", 160, opset=11, free_axes=True, options=NO_BACKBONE),
    Recipe("lraspp_mobilenet_v3_large", 160, opset=18, dynamo=True, options=NO_BACKBONE),
    Recipe("ssdlite320_mobilenet_v3_large", 320, options={**FEW_BOXES, "detections_per_img": 10}),
    Recipe(
        "retinanet_resnet50_fpn", options={**FEW_BOXES, "detections_per_img": 10, "min_size": 128, "score_thresh": 0}
    ),
    Recipe("fasterrcnn_mobilenet_v3_large_320_fpn", 320, options={**FEW_BOXES, "box_detections_per_img": 10}),
    Recipe("maskrcnn_resnet50_fpn", options={**FEW_BOXES, "box_detections_per_img": 3, "min_size": 128}),
]

TIMM = [
    Recipe("vit_tiny_patch16_224", 224, opset=14),
    Recipe("deit_tiny_distilled_patch16_224", 224, opset=23, dynamo=True),
    Recipe("eva02_tiny_patch14_224", 224, opset=18, dynamo=True),
    Recipe("mobilevit_xxs", 256),
    Recipe("mobilevitv2_050", 128, opset=21, dynamo=True),
    Recipe("levit_128s", 224),
    Recipe("efficientformerv2_s0", 224),
    Recipe("efficientvit_b0"),
    Recipe("edgenext_xx_small"),
    Recipe("fastvit_t8"),
    Recipe("poolformer_s12"),
    Recipe("pvt_v2_b0", free_axes=True),
    Recipe("xcit_nano_12_p16_224", 224),
    Recipe("convnextv2_atto", opset=20, dynamo=True),
    Recipe("resmlp_12_224", 224),
    Recipe("ghostnet_100"),
    Recipe("mobilenetv4_conv_small"),
    Recipe("tf_efficientnet_lite0", free_axes=True),
    Recipe("mixnet_s"),
    Recipe("hrnet_w18_small"),
    Recipe("resnest14d"),
    Recipe("cs3darknet_focus_m"),
    Recipe("nf_regnet_b0"),
    Recipe("sequencer2d_s", 56),
]


def _unsettle(model: Any, side: int) -> None:
    """Makes every layer matter: no weight stays at 0 or 1, and batch norms get the statistics of real activations."""
    import torch

    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if parameter.std(unbiased=False) == 0:
                parameter += 0.1 * torch.randn_like(parameter)
            # At full strength, residual branches make a random network so chaotic that a peer disagrees with itself.
            if name.endswith("bn3.weight"):
                parameter *= 0.2
        model.eval()
        for layer in model.modules():
            if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
                layer.momentum = 1
                layer.eps = max(layer.eps, 1e-2)  # A few pictures leave some channels with almost no variance.
                layer.train()
        model(torch.rand(4, 3, side, side) * 2 - 1)
        model.eval()


def _save(model: Any, recipe: Recipe, path: Path) -> None:
    import torch

    torch.onnx.export(
        model,
        (torch.rand(1, 3, recipe.side, recipe.side),),
        path,
        input_names=["image"],
        opset_version=recipe.opset,
        dynamo=recipe.dynamo,
        external_data=False,
        verbose=False,
        dynamic_axes={"image": {0: "batch", 2: "height", 3: "width"}} if recipe.free_axes else None,
    )


def _export_random(library: str, recipe: Recipe, path: Path) -> None:
    import timm
    import torch
    import torchvision

    torch.manual_seed(0)
    create = timm.create_model if library == "timm" else torchvision.models.get_model
    model = create(recipe.name, **recipe.options)
    _unsettle(model, recipe.side)
    _save(model, recipe, path)


def _export_trained(kind: str, recipe: Recipe, path: Path) -> None:
    import transformers

    model = getattr(transformers, kind).from_pretrained(recipe.name, **recipe.options).eval()
    _save(model, recipe, path)


EXPORTERS: dict[str, Callable[[Path], None]] = {
    **{f"torchvision_{recipe.name}.onnx": partial(_export_random, "torchvision", recipe) for recipe in TORCHVISION},
    **{f"timm_{recipe.name}.onnx": partial(_export_random, "timm", recipe) for recipe in TIMM},
    "huggingface_vit_base.onnx": partial(
        _export_trained, "ViTForImageClassification", Recipe("google/vit-base-patch16-224", 224)
    ),
    "huggingface_detr_resnet50.onnx": partial(
        _export_trained, "DetrForObjectDetection", Recipe("facebook/detr-resnet-50", 320, free_axes=True)
    ),
}

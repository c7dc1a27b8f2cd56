"""The float models that are measured, and how each takes pictures."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from tercel import Preprocess
from tools import ROOT, SHARED_DATA, written_whole
from tools.models.builder import Builder
from tools.models.networks import NETWORKS
from tools.models.weights import CheckpointWeights

FOLDER = ROOT / "build" / "accuracy"
MEAN = (123.675, 116.28, 103.53)
STD = (58.395, 57.12, 57.375)


@dataclass(frozen=True)
class Case:
    file: str  # in the shared models, or a repository of timm's
    preprocess: Preprocess
    score: str = ""  # "top1", "map", or only the noise

    def path(self) -> Path:
        if not self.file.startswith("timm/"):
            return SHARED_DATA / "models" / self.file
        name = self.file.removeprefix("timm/").partition(".")[0]
        path = FOLDER / f"{name}.onnx"
        if not path.exists():
            with written_whole(path) as draft:
                weights = CheckpointWeights(
                    load_file(hf_hub_download(self.file, "model.safetensors", local_dir=draft.parent))
                )
                builder = Builder(np.zeros((1, 3, 224, 224)), weights)
                onnx.save(builder.finish(name, NETWORKS[name].define(builder)), draft)
        return path


_YOLOX = Preprocess("bgr", resize="letterbox", pad=114, interpolation="bilinear", align="top_left")
CASES = {
    "resnet18": Case("timm/resnet18.a1_in1k", Preprocess("rgb", MEAN, STD, "crop"), "top1"),
    "resnet50": Case("timm/resnet50.a1_in1k", Preprocess("rgb", MEAN, STD, "crop"), "top1"),
    "mobilenet": Case("mobilenet_v1_0.25_224_1_metadata_1.tflite", Preprocess("rgb", 127.5, 127.5, "crop"), "top1"),
    "yolox": Case("yolox_nano.onnx", _YOLOX, "map"),
    "squeezenet": Case("SqueezeNet_fp16.onnx", Preprocess("bgr", resize="crop")),
    "text": Case("en_PP-OCRv3_det_infer.onnx", Preprocess("bgr", MEAN, STD, size=320)),
    "face_detection": Case("face-detection-retail-0004-fp16.xml", Preprocess("bgr")),
    "face_embedding": Case("face-reidentification-retail-0095-fp16.xml", Preprocess("bgr", resize="crop")),
    "landmarks": Case("landmarks-regression-retail-0009-fp32.xml", Preprocess("bgr", resize="crop")),
    "blazeface": Case("face_detection_short_range.tflite", Preprocess("rgb", 127.5, 127.5)),
    "selfie": Case("selfie_segmentation.tflite", Preprocess(std=255)),
    "super_resolution": Case("super_resolution.onnx", Preprocess(std=255)),
    "yunet": Case("yunet_n_dynamic.onnx", Preprocess("bgr", size=320)),
    "yunet_tflite": Case("yunet_120x160_dynamic_range.tflite", Preprocess()),
}

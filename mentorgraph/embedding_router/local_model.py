"""The default embedding model, run through ONNX."""

import functools

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from huggingface_hub.constants import HF_HUB_CACHE

NAME = "mentorgraph/all-MiniLM-L6-v2"

TextEmbedding.add_custom_model(
    NAME, pooling=PoolingType.MEAN, normalization=True, sources=ModelSource(hf="Xenova/all-MiniLM-L6-v2"), dim=384
)


@functools.cache
def _model() -> TextEmbedding:
    # fastembed's own cache is in the shared temporary folder. One thread, as more only spin on so short a text.
    return TextEmbedding(NAME, cache_dir=HF_HUB_CACHE, threads=1)


def embed(texts: list[str]) -> list[list[float]]:
    return [vector.tolist() for vector in _model().embed(texts)]

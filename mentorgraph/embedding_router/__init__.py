"""Routing without a model call."""

import logging
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec

from langchain_core.embeddings import Embeddings

from mentorgraph.embedding_router.phrases import FOLLOW_UPS, STRAYS
from mentorgraph.errors import DefinitionError, missing_extra

log = logging.getLogger("mentorgraph")

MAX_TEXTS = 5_000  # Fitting takes cubic time.
MAX_REQUEST_CHARACTERS = 1_000  # Embedding models read only the start of a long text.


class EmbeddingRouter:
    """Sends a clear request straight to its specialist, by the specialists' descriptions and `examples`.

    Args:
        embeddings: Any LangChain `Embeddings`. The default is all-MiniLM-L6-v2, downloaded once and run locally.

    Raises:
        DefinitionError: `embeddings` is something else, or the extra `routing` is missing.
    """

    def __init__(self, embeddings: Embeddings | None = None) -> None:
        if not isinstance(embeddings, Embeddings | None):
            raise DefinitionError(
                f"EmbeddingRouter takes a LangChain Embeddings object, or nothing, not {embeddings!r:.60}."
            )
        if not find_spec("numpy") or (embeddings is None and not find_spec("fastembed")):
            raise DefinitionError(f"EmbeddingRouter: {missing_extra('routing')}")
        self.embeddings = embeddings
        self._vectors: dict[str, list[float]] = {}

    def fit(self, specialists: Mapping[str, Sequence[str]]) -> Callable[[str, bool], str | None]:
        """From each specialist's description, then examples, to a function of a request and whether it has history."""
        samples = {name: list(dict.fromkeys(texts)) for name, texts in specialists.items()}
        if (count := sum(map(len, samples.values()))) > MAX_TEXTS:
            raise DefinitionError(
                f"EmbeddingRouter takes up to {MAX_TEXTS:,} descriptions and examples in all, not {count:,}. "
                "About 30 examples for each specialist are enough."
            )
        try:
            return self._picker(samples)
        except Exception:
            log.exception("EmbeddingRouter could not embed the examples, so the coordinator routes.")
            return _nobody

    def _picker(self, samples: Mapping[str, Sequence[str]]) -> Callable[[str, bool], str | None]:
        from mentorgraph.embedding_router.classifier import Classifier

        if all(len(texts) < 2 for texts in samples.values()):
            log.warning("EmbeddingRouter has no examples, so the coordinator routes. Give @agent(examples=[...]).")
            return _nobody
        groups = {name: self._remembered(texts) for name, texts in samples.items()}
        classifier = Classifier(groups, self._remembered(STRAYS), self._remembered(FOLLOW_UPS))
        if not classifier.is_usable:
            log.warning("EmbeddingRouter cannot tell the specialists apart, so the coordinator routes. Add examples.")
            return _nobody

        def pick(request: str, has_history: bool) -> str | None:
            if len(request) > MAX_REQUEST_CHARACTERS:
                return None
            return classifier.pick(self._embed([request])[0], has_history)

        return pick

    def _remembered(self, texts: Sequence[str]) -> list[list[float]]:
        if new := [text for text in texts if text not in self._vectors]:
            self._vectors.update(dict(zip(new, self._embed(new), strict=True)))
        return [self._vectors[text] for text in texts]

    def _embed(self, texts: list[str]) -> list[list[float]]:
        # Never `embed_query`: examples stand for requests, so both must be embedded in the same way.
        if self.embeddings is not None:
            return self.embeddings.embed_documents(texts)
        from mentorgraph.embedding_router.local_model import embed

        return embed(texts)


def _nobody(request: str, has_history: bool) -> None:
    return None

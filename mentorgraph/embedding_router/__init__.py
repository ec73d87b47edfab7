"""Routing without a model call."""

from collections.abc import Callable, Mapping, Sequence

from langchain_core.embeddings import Embeddings


class EmbeddingRouter:
    def __init__(self, embeddings: Embeddings | None = None) -> None:
        self.embeddings = embeddings

    def fit(self, specialists: Mapping[str, Sequence[str]]) -> Callable[[str, bool], str | None]:
        """From each specialist's description, then examples, to a function of a request and whether it has history."""
        raise NotImplementedError

"""Cuts text into sentences, the same way whether it comes whole or in a stream's chunks."""

import re

_END = re.compile(r"""[\n\u3002\uff01\uff1f]|[.!?][*_"'\u201d)\]]{0,3}[ \t]""")
_NOT_AN_END = re.compile(r"(?:\b(?:Mrs?|Ms|Dr|St|vs|approx|e\.g|i\.e|[ap]\.m)|\s[A-Z]|\n[ \t#*]{0,6}\d{1,3})\.\Z")
_CONTEXT = 16


class SentenceSplitter:
    """A line break ends a sentence too. Joined, the sentences are exactly the text that was fed."""

    def __init__(self) -> None:
        self._unfinished: list[str] = []
        self._recent = "\n"

    def feed(self, chunk: str) -> list[str]:
        """The sentences that this chunk completes."""
        text, start = self._recent + chunk, len(self._recent)
        sentences = []
        for end in _END.finditer(text):
            after_mark = end.start() + 1
            if end.end() > start and not _NOT_AN_END.search(text, max(0, after_mark - 12), after_mark):
                self._unfinished.append(text[start : end.end()])
                sentences += self.finish()
                start = end.end()
        self._unfinished.append(text[start:])
        self._recent = text[-_CONTEXT:]
        return sentences

    def finish(self) -> list[str]:
        """The last sentence, if the text ended in the middle of one."""
        rest, self._unfinished = "".join(self._unfinished), []
        return [rest] if rest else []


def split_sentences(text: str) -> list[str]:
    splitter = SentenceSplitter()
    return splitter.feed(text) + splitter.finish()

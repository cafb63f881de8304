"""Published tokenizers give the ids of the `tokenizers` package."""

import csv
import sys
import unicodedata

import pytest
from exports import BANKING
from huggingface_hub import hf_hub_download
from texts import differences, random_texts, refusal

NAMES = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "distilbert/distilgpt2",
    "FacebookAI/roberta-base",
]
# Old characters that Unicode has since moved to another category.
MOVED = set("\u166d\u1734\u1885\u1886")


@pytest.fixture(params=NAMES)
def path(request):
    return hf_hub_download(request.param, "tokenizer.json")


def test_random_texts_and_pairs(path):
    texts = random_texts(3000, phrases=["[MASK]", "[sep]", "<mask>", "</s>", "<|endoftext|>"])
    assert differences(path, texts) == []
    assert differences(path, list(zip(texts, reversed(texts), strict=True)), 64) == []


@pytest.mark.skipif(not BANKING.is_dir(), reason=f"{BANKING} is absent")
def test_customer_queries(path):
    texts = []
    for name in ("train.csv", "test.csv"):
        with (BANKING / name).open(encoding="utf-8", newline="") as file:
            texts += [row["text"] for row in csv.DictReader(file)]
    assert len(texts) == 13083
    assert differences(path, texts) == []


def differing_characters(path):
    """Tries each beside a letter, a digit and a contraction, many to a row and then one by one."""
    every = [chr(c) for c in range(sys.maxunicode + 1) if not 0xD800 <= c <= 0xDFFF]

    def differing(groups):
        rows = {"".join(f"a{c}1 {c}'s " for c in group): group for group in groups}
        return [c for row, _, _ in differences(path, list(rows)) for c in rows[row]]

    suspects = []
    for start in range(0, len(every), 1 << 16):
        plane = every[start : start + (1 << 16)]
        suspects += differing(plane[i : i + 32] for i in range(0, len(plane), 32))
    return differing(suspects)


def test_only_newer_characters_differ(path):
    """The package's tables are of several versions of Unicode, and none is the system's."""
    differing = differing_characters(path)
    assert {c for c in differing if unicodedata.ucd_3_2_0.category(c) != "Cn"} <= MOVED


def test_sentencepiece_is_refused():
    assert 'model "Unigram"' in refusal(hf_hub_download("google-t5/t5-small", "tokenizer.json"))

"""Random texts, and ct_load_tokenizer beside the `tokenizers` package."""

import random
import subprocess

from support import COTAN, ENVIRONMENT
from tokenizers import Tokenizer

# All of these were in Unicode 8, which is as far as some of the package's tables go.
ALPHABETS = [
    *["etaoinshrdlu"] * 4,
    "ETAOINSTMDRVLtsm'",
    "0123456789",
    "éèÉñÅåßẞİıǅſøœ",
    "αβγΣσςΆΐΩ",
    "абвЁёЙйЖ",
    "אבגשָּׁ",
    "ابتلاَّ٠١٢",
    "कखगक़ािी्ं०१",
    "กขำิ่้๑",
    "你好世界㐀豈\U00020000\U0002b820\U0002b920\U0002f800",
    "かがカｶﾞー。、",
    "한국가\u1100\u1161\u11a7\u11a8",
    "😀👍🏽❤\ufe0f\u200d🇫🇷",
    "ae\u0301\u0308\u0323\u0327\u0344\u0345\u20dd",
    "ﬁ²½Ⅷⓐ㎒\uff21\u212b\ufdfa™",
    "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~",
    "¿«—…\u2019‿€§",
    "\0\1\x1c\x7f\xad\u180e\u200b\u200c\u202e\ufeff\ufffd\ue000\U0010ffff",
    " \t\n\r\v\f\x85\xa0\u1680\u2003\u2028\u2029\u202f\u3000",
]
GAPS = ["", "", " ", " ", " ", "  ", "\n", " \r\n\n ", "'s ", "'LL"]


def random_texts(count, seed=0, phrases=()):
    """`phrases` make up a third of the words."""
    rng = random.Random(seed)

    def word():
        if phrases and rng.random() < 1 / 3:
            return rng.choice(phrases)
        return "".join(rng.choices(rng.choice(ALPHABETS), k=rng.randint(1, 6)))

    def text():
        return "".join(rng.choice(GAPS) + word() for _ in range(rng.randint(1, 12)))

    return ["", " ", *(text() + rng.choice(GAPS) for _ in range(count))]


def run_tokenize(path, rows, max_length=0, status=0):
    """A row is a text or a pair of them. Surrogates stand for bytes that are not UTF-8."""
    rows = [row if isinstance(row, str) else "\udcfe".join(row) for row in rows]
    done = subprocess.run(
        [COTAN.parent / "tokenize", path, str(max_length)],
        input="".join(row + "\udcff" for row in rows).encode(errors="surrogateescape"),
        capture_output=True,
        env=ENVIRONMENT,
        timeout=600,
        check=False,
    )
    assert done.returncode == status, f"exit status {done.returncode}: {done.stderr.decode()}"
    return done


def tokenize(path, rows, max_length=0):
    """Each row's ids and type ids."""
    output = run_tokenize(path, rows, max_length).stdout
    lines = [list(map(int, line.split())) for line in output.splitlines()]
    return list(zip(lines[::2], lines[1::2], strict=True))


def refusal(path, rows=(), max_length=0):
    return run_tokenize(path, rows, max_length, status=1).stderr.decode()


def differences(path, rows, max_length=0):
    """The rows that the package encodes otherwise, each with both results."""
    judge = Tokenizer.from_file(str(path))
    judge.no_padding()
    judge.no_truncation()
    if max_length:
        judge.enable_truncation(max_length)
    expected = [(each.ids, each.type_ids) for each in judge.encode_batch(rows)]
    results = zip(rows, tokenize(path, rows, max_length), expected, strict=True)
    return [(row, got, wanted) for row, got, wanted in results if got != wanted]

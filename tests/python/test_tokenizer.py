"""ct_load_tokenizer gives the ids of the `tokenizers` package."""

import json
from functools import cache
from itertools import product

import pytest
from texts import ALPHABETS, differences, random_texts, refusal, tokenize
from tokenizers import Regex, Tokenizer, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

TEXTS = random_texts(150)
PAIRS = list(zip(TEXTS, ["", *random_texts(150, seed=1)], strict=False))
BYTES = sorted(pre.ByteLevel.alphabet())
ONLY_BYTES = pre.ByteLevel(add_prefix_space=False, use_regex=False)
BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
LLAMA = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
CLIP = r"'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"


def state(part):
    """A part as its file has it."""
    return json.loads(part.__getstate__())


def numbered(tokens):
    return {token: i for i, token in enumerate(dict.fromkeys(tokens))}


def added(content, **flags):
    usual = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    return {"id": 0, "content": content} | usual | flags


def revealing(*pre_tokenizers, **parts):
    """A tokenizer whose ids show every byte, and where each word starts."""
    vocabulary = numbered(BYTES + ["##" + byte for byte in BYTES])
    return {
        "model": state(models.BPE(vocabulary, [], continuing_subword_prefix="##")),
        "pre_tokenizer": state(pre.Sequence([*pre_tokenizers, ONLY_BYTES])),
    } | parts


def trained(pre_tokenizer, alphabet=BYTES, **affixes):
    prefix, suffix = (
        affixes.get(k, "") for k in ("continuing_subword_prefix", "end_of_word_suffix")
    )
    # Left to itself, the trainer would number these in another order each time.
    first = [a + c + b for c in alphabet for a in ("", prefix) for b in ("", suffix)]
    trainer = trainers.BpeTrainer(vocab_size=1500, special_tokens=first, **affixes)
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.train_from_iterator(random_texts(300, seed=2), trainer)
    return {"model": state(tokenizer.model), "pre_tokenizer": state(pre_tokenizer)}


@cache
def gpt():
    return trained(pre.ByteLevel(add_prefix_space=False))


@cache
def llama():
    split = pre.Sequence([pre.Split(Regex(LLAMA), "isolated"), ONLY_BYTES])
    return trained(split) | {"normalizer": state(norm.NFC())}


@cache
def bert():
    words = " ".join(random_texts(100, seed=2)).split()
    pieces = [*"".join(ALPHABETS)[::2], *"etaoinshrdlu", *(w[:n] for w in words for n in (2, 3))]
    pieces = [piece for piece in pieces if "\0" not in piece]
    vocabulary = numbered(["[UNK]", "[CLS]", "[SEP]", *pieces, *("##" + p for p in pieces)])
    return {
        "model": state(models.WordPiece(vocabulary, max_input_chars_per_word=9)),
        "normalizer": state(norm.BertNormalizer()),
        "pre_tokenizer": state(pre.BertPreTokenizer()),
        "post_processor": state(processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))),
    }


def with_model(file, **fields):
    return file | {"model": file["model"] | fields}


@pytest.fixture
def save(tmp_path):
    def write(file):
        (tmp_path / "tokenizer.json").write_text(json.dumps(file))
        return tmp_path / "tokenizer.json"

    return write


@pytest.fixture
def check(save):
    def compare(file, rows=TEXTS, max_length=0):
        assert differences(save(file), rows, max_length)[:1] == []

    return compare


@pytest.mark.parametrize("build", [bert, gpt, llama])
def test_usual_kinds_with_and_without_a_type(check, build):
    check(build(), random_texts(500))
    check(build() | {"model": {k: v for k, v in build()["model"].items() if k != "type"}})


def test_merges_as_strings(check):
    check(with_model(gpt(), merges=["#version: 0.2", *map(" ".join, gpt()["model"]["merges"])]))


def test_merges_out_of_order_and_repeated(check):
    merges = gpt()["model"]["merges"]
    check(with_model(gpt(), merges=merges[::-1] + merges[::3]))


@pytest.mark.parametrize("ignore", [False, True])
def test_words_that_no_merges_reach(check, ignore):
    check(with_model(llama(), merges=llama()["model"]["merges"][::2], ignore_merges=ignore))


@pytest.mark.parametrize("affix", ["end_of_word_suffix", "continuing_subword_prefix"])
def test_affixes_as_in_clip(check, affix):
    split = pre.Split(Regex(CLIP), "removed", invert=True)
    file = trained(pre.Sequence([split, pre.ByteLevel(add_prefix_space=False)]), **{affix: "</w>"})
    steps = [norm.NFC(), norm.Replace(Regex(r"\s+"), " "), norm.Lowercase()]
    check(file | {"normalizer": state(norm.Sequence(steps))})


@pytest.mark.parametrize(("unknown", "fuse"), [(None, False), ("!", False), ("!", True)])
def test_characters_that_bpe_lacks(check, unknown, fuse):
    file = with_model(gpt(), unk_token=unknown, fuse_unk=fuse)
    check(file | {"pre_tokenizer": state(pre.Whitespace())})


NORMALIZERS = [
    *(kind() for kind in (norm.NFC, norm.NFD, norm.NFKC, norm.NFKD, norm.Lowercase)),
    norm.StripAccents(),
    *(norm.Strip(*sides) for sides in [(True, True), (True, False), (False, True)]),
    norm.BertNormalizer(),
    norm.BertNormalizer(lowercase=False),
    norm.BertNormalizer(clean_text=False, strip_accents=False),
    norm.BertNormalizer(handle_chinese_chars=False, strip_accents=True, lowercase=False),
    norm.Replace(".", "$0\\1"),
    norm.Replace(Regex(" {2,}|^e|t$"), ""),
    norm.Sequence([norm.NFKD(), norm.Sequence([norm.StripAccents(), norm.Strip()]), norm.NFC()]),
]


@pytest.mark.parametrize("normalizer", NORMALIZERS, ids=str)
def test_normalizers(check, normalizer):
    check(revealing(normalizer=state(normalizer)))


PATTERNS = [
    r" ?[^(\s|[.,!?…。])]+",
    r"\p{Han}+|[\p{Greek}\p{Lu}]+|\P{L}",
    r"[\u0430-\u044f\v]+|\d{2}|[]\\[a]]",
    r"[\w']+|[^\S\n]",
    r"\w+|\W\W",
    r"e*",
    r"(?=t)",
]
PRE_TOKENIZERS = [
    *(kind() for kind in (pre.BertPreTokenizer, pre.Whitespace, pre.WhitespaceSplit)),
    *(pre.Digits(individual) for individual in (False, True)),
    *(pre.Punctuation(how) for how in BEHAVIORS),
    *(pre.Split(Regex("[et ]"), how, invert) for how in BEHAVIORS for invert in (False, True)),
    *(pre.Split(Regex(pattern), "isolated") for pattern in PATTERNS),
    pre.Split(Regex("e*"), "merged_with_next"),
    pre.Split(".", "removed"),
    pre.Split("", "isolated"),
    pre.Sequence([pre.Digits(), pre.ByteLevel(add_prefix_space=True)]),
    pre.ByteLevel(add_prefix_space=True, use_regex=False),
]


@pytest.mark.parametrize("pre_tokenizer", PRE_TOKENIZERS, ids=lambda part: str(part)[:70])
def test_pre_tokenizers(check, pre_tokenizer):
    check(revealing(pre_tokenizer))


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("names", ["", "lstrip", "rstrip", "single_word lstrip rstrip"])
def test_added_tokens(check, names, normalized):
    flags = dict.fromkeys(names.split(), True) | {"normalized": normalized}
    tokens = [added(content, **flags) for content in ["<M>", "<M>a", "Été", "t", "a b", "你"]]
    tokens += [added("<s>", special=True), added(""), added("s><", normalized=True), added("\n")]
    phrases = [token["content"] for token in tokens] + ["<m>", "ete", "A\tB"]
    normalizer = state(norm.Sequence([norm.BertNormalizer(), norm.Strip()]))
    file = revealing(pre.ByteLevel(), added_tokens=tokens, normalizer=normalizer)
    check(file, random_texts(150, phrases=phrases))


@pytest.mark.parametrize("lstrip", [False, True])
def test_added_spaces_among_stripped_ones(check, lstrip):
    tokens = [added("a", rstrip=True), added("\t", lstrip=lstrip, rstrip=True), added(" c")]
    check(revealing(added_tokens=tokens), list(map("".join, product("a \tc", repeat=4))))


def test_added_ids_beside_a_vocabulary_with_gaps(check):
    file = revealing(added_tokens=[added("<a>"), added("far"), added("<b>")])
    check(with_model(file, vocab=file["model"]["vocab"] | {"far": 5000}), ["<a>far<b>"])


TEMPLATE = processors.TemplateProcessing(
    single="two:3 $A:1",
    pair="$B:2 one two:1 $A",
    special_tokens=[("one", 7), {"id": "two", "ids": [8, 9000], "tokens": ["a", "b"]}],
)
PROCESSORS = {
    "none": None,
    "bert": processors.BertProcessing(("b", 2), ("a", 1)),
    "roberta": processors.RobertaProcessing(("b", 2), ("a", 1)),
    "bytes": processors.ByteLevel(),
    "template": TEMPLATE,
    "sequence": processors.Sequence([processors.ByteLevel(), TEMPLATE]),
}


@pytest.mark.parametrize(
    ("name", "max_length"), [*product(PROCESSORS, [40]), ("none", 0), ("roberta", 4), ("bert", 4)]
)
def test_special_tokens_type_ids_and_truncation(check, name, max_length):
    processor = PROCESSORS[name] and state(PROCESSORS[name])
    ties = [(text, text) for text in TEXTS[:20]]
    check(gpt() | {"post_processor": processor}, TEXTS[:40] + PAIRS[:80] + ties, max_length)


def test_a_word_of_a_megabyte(check):
    """In quadratic time, this and the next test would take very long."""
    check(gpt(), ["etaoinshrdlu" * 90_000])


def test_long_runs(save):
    count = 100_000
    steps = norm.Sequence([norm.NFC(), norm.Strip()])
    tokens = [added("\t", rstrip=True)]
    path = save(
        revealing(pre.Split(Regex(LLAMA), "isolated"), normalizer=state(steps), added_tokens=tokens)
    )
    rows = ["!" + "\u0301\u0323" * count, "a" + " " * count + "a", "\t" * count]
    marks, spaces, tabs = (ids for ids, _ in tokenize(path, rows))
    assert marks[1:] == marks[1:3] * count + marks[-2:] * count
    assert (len(spaces), len(tabs)) == (count + 2, count)


def split_by(regex):
    return {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": False}


@pytest.mark.parametrize(
    ("parts", "phrase"),
    [
        ({"model": state(models.Unigram())}, 'model "Unigram"'),
        ({"model": {"unk_id": 0, "vocab": [["a", 0.0]]}}, 'model "Unigram"'),
        ({"model": state(models.WordLevel())}, 'model "WordLevel"'),
        ({"normalizer": {"type": "Precompiled"}}, 'normalizer "Precompiled"'),
        ({"pre_tokenizer": state(pre.Sequence([pre.Metaspace()]))}, 'pre-tokenizer "Metaspace"'),
        ({"post_processor": {"type": "New"}}, 'post-processor "New"'),
        ({"post_processor": state(processors.Sequence([TEMPLATE] * 2))}, "second post-processor"),
        ({"pre_tokenizer": split_by("[a-z&&[^b]]")}, '"&&[^b]]"'),
        ({"pre_tokenizer": split_by(r"a\h")}, r'"\h"'),
        ({"pre_tokenizer": split_by(r"a{1,3}+")}, '"}+"'),
        ({"pre_tokenizer": split_by("(a")}, '"(a": missing closing parenthesis'),
        ({"normalizer": state(norm.Sequence([norm.NFC()] * 33))}, "over 32 steps"),
        ({"model": None}, "not a tokenizer.json"),
        ({"added_tokens": [{"id": 1}]}, "an added token has no content"),
    ],
)
def test_other_parts_are_refused_by_name(save, parts, phrase):
    path = save(gpt() | parts)
    message = refusal(path)
    assert message.startswith(f"{path}: ")
    assert phrase in message


@pytest.mark.parametrize(
    ("fields", "phrase"),
    [
        ({"byte_fallback": True}, '"byte_fallback"'),
        ({"dropout": 0.1}, '"dropout"'),
        ({"vocab": {"a": -1}}, "id is not a whole number"),
        ({"merges": ["ab"]}, "not a pair"),
        ({"merges": [["~", "\u0100"]]}, "not in the vocabulary"),
        ({"vocab": {"a": 0}, "merges": [], "unk_token": "?"}, '"unk_token"'),
    ],
)
def test_faults_in_the_model(save, fields, phrase):
    assert phrase in refusal(save(with_model(gpt(), **fields)), ["b"])


@pytest.mark.parametrize(
    "bad", [b"\x80", b"\xc3", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"]
)
def test_bytes_that_are_not_utf8(save, bad):
    text = "é" + bad.decode(errors="surrogateescape")
    assert "not UTF-8 at its byte 3" in refusal(save(bert()), [("a", text)])


def test_lengths_that_cannot_be(save):
    assert "no room for the 3 special tokens" in refusal(save(bert()), [("a", "b")], 2)
    assert "negative" in refusal(save(bert()), max_length=-1)


def test_files_that_are_not_json(save):
    path = save(bert())
    whole, expected = path.read_bytes(), tokenize(path, ["to"])
    path.write_bytes(b"\xef\xbb\xbf" + whole)
    assert tokenize(path, ["to"]) == expected
    for contents, phrase in [
        (b"\n" + whole[:-9], f"{path}:2: the JSON is damaged"),
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ]:
        path.write_bytes(contents)
        assert phrase in refusal(path)
    assert "No such file" in refusal(path.with_name("absent.json"))

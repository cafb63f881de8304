"""Columns of text, against the tokenizers package."""

import csv
import io
import json

import numpy as np
import pytest
from support import random
from tables import Tables
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "one", "two", "three", "é", ",", '"']
PAD = WORDS.index("[PAD]")
TEXTS = ['one, "two"', "é\nthree", "two " * 16 + "one"]
SHOWING = """(int32[N,T] input_ids, float[N,T] attention_mask, int64[N,T] token_type_ids,
              int64[N,T] position_ids, float[N,2,P,3] past_key) => (float[N,W] y) {
    i = Cast<to=1>(input_ids)  t = Cast<to=1>(token_type_ids)  p = Cast<to=1>(position_ids)
    y = Concat<axis=1>(i, attention_mask, t, p) }"""
EMBEDDING = random(len(WORDS), len(WORDS))
BIGRAMS = "(int64[N,T] input_ids) => (float[N,T,10] logits) { logits = Gather(e, input_ids) }"
BAG = """(int64[N,T] ids) => (float[N,2] y) {
    v = Gather(e, ids)  y = ReduceSum<keepdims=0>(v, axis) }"""


@pytest.fixture
def tokenizer():
    made = Tokenizer(models.WordPiece({word: i for i, word in enumerate(WORDS)}))
    made.add_special_tokens(WORDS[:4])
    made.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    made.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    return made


@pytest.fixture
def tables(tmp_path, tokenizer):
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "onnx").mkdir()
    return Tables(tmp_path / "onnx").use(SHOWING)


def table(**columns):
    out = io.StringIO()
    csv.writer(out).writerows([columns, *zip(*columns.values(), strict=True)])
    return out.getvalue()


def shown(tokenizer, texts, length):
    tokenizer.enable_padding(length=length, pad_id=PAD)
    return [
        [*e.ids, *e.attention_mask, *e.type_ids, *range(length)]
        for e in tokenizer.encode_batch(texts)
    ]


def test_ids_mask_types_and_positions(tables, tokenizer):
    assert tables.numbers(table(query=TEXTS)) == shown(tokenizer, TEXTS, 24)
    assert 'The text is taken from the column "query"' in tables.notes
    lines = "".join(json.dumps({"a": text, "b": "two"}) + "\n" for text in TEXTS[:2])
    pairs = [(text, "two") for text in TEXTS[:2]]
    assert tables.numbers(lines, "--text=A", "--text-pair=b") == shown(tokenizer, pairs, 16)


def test_quotes_and_commas_that_nobody_quoted(tables, tokenizer):
    texts = ['"one" two', 'one" two']
    data = "text\tid\n" + "".join(f"{text}\t1\n" for text in texts)
    assert tables.numbers(data, "--text=text") == shown(tokenizer, texts, 8)
    data = "text\none, two\nthree, é\n"
    assert tables.numbers(data, "--text=text") == shown(tokenizer, ["one, two", "three, é"], 8)


def test_maximum_length(tables, tokenizer):
    def check(length, *flags):
        tokenizer.enable_truncation(length)
        assert tables.numbers(table(text=TEXTS), *flags) == shown(tokenizer, TEXTS, length)
        assert f"1 of 3 texts are cut to {length} tokens" in tables.notes

    (tables.folder / "config.json").write_text('{"max_position_embeddings": 12}')
    (tables.folder / "tokenizer_config.json").write_text(json.dumps({"model_max_length": 10**30}))
    check(12)
    (tables.folder / "tokenizer_config.json").write_text('{"model_max_length": 11}')
    check(11)
    check(10, "--max-length=10")
    tables.use(SHOWING.replace("N,T", "N,18"))
    check(18)
    assert "must be 1 to 18" in tables.refusal(table(text=TEXTS), "--max-length=19")


def test_a_tuned_model_with_no_mask_always_pads_alike(tables, tokenizer):
    tables.use(BAG, initializers={"e": EMBEDDING[:, :2], "axis": [1]})
    data = table(text=TEXTS, p=[0, 0, 0], q=[0, 0, 0])
    recipe = tables.train(data, "--loss=mse", "--target=p,q")
    assert (recipe["text"], recipe["max_length"]) == ("text", 24)
    assert recipe["tokenizer"] == json.loads(tokenizer.to_str())

    (tables.folder.parent / "tokenizer.json").unlink()
    tokenizer.enable_padding(length=24, pad_id=PAD)
    expected = [EMBEDDING[e.ids, :2].sum(0) for e in tokenizer.encode_batch(TEXTS)]
    got = tables.numbers(table(id="abc", Text=TEXTS), "--batch=1")
    np.testing.assert_allclose(got, expected, rtol=1e-5)


def test_causal_loss_leaves_out_the_padding(tables, tokenizer):
    tables.use(BIGRAMS, initializers={"e": EMBEDDING})
    log_p = EMBEDDING - np.log(np.exp(EMBEDDING).sum(1, keepdims=True))
    terms = [log_p[e.ids[:-1], e.ids[1:]] for e in tokenizer.encode_batch(TEXTS)]
    expected = pytest.approx(-np.concatenate(terms).mean(), rel=1e-5)
    data = table(other="abc", story=TEXTS)
    assert tables.loss(data, "--loss=causal-lm", "--target=story") == expected
    flags = ["--loss=causal-lm", "--text=story"]
    assert "same column" in tables.refusal(data, *flags, "--target=other", command="train")
    tables.train(data, *flags)
    assert tables.loss(data) == expected


def test_refusals(tables):
    data = table(a=["one", ""], b=["two", "two"])
    assert 'with --text which column holds it, of "a", "b"' in tables.refusal(data)
    assert 'no column "c" for --text' in tables.refusal(data, "--text=c")
    assert ':3: column "a": the cell is empty' in tables.refusal(data, "--text=a")
    assert ':2: column "a": "caf\\xe9" is not UTF-8' in tables.refusal(b"a\ncaf\xe9\n")
    (tables.folder.parent / "tokenizer.json").unlink()
    assert "give its path with --tokenizer" in tables.refusal(data, "--text=b")
    tables.use(SHOWING.replace("position_ids", "decoder_input_ids"))
    assert 'cannot fill its input "decoder_input_ids"' in tables.refusal(data, "--text=b")

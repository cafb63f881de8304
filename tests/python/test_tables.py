"""Tables of numbers: how they are read, and how their columns reach a model."""

import codecs
import gzip
import resource
import signal

import numpy as np
import pytest
from support import ENVIRONMENT, cotan, random
from tables import Tables, passing

CLEAN = "a,b\n1.5,-2\n0.125,3e2\n"
ROWS = [[1.5, -2], [0.125, 300]]
JSONL = '{"a": 1.5, "b": -2}\n{"a": 0.125, "b": 300}\n'
SCALED = "(double[N,2] x) => (double[N,2] y) { y = MatMul(x, w) }"


@pytest.fixture
def tables(tmp_path):
    return Tables(tmp_path).use(passing())


@pytest.fixture
def trainable(tables):
    return tables.use(SCALED, initializers={"w": np.eye(2)})


SAVED = {
    "mark and CRLF": codecs.BOM_UTF8 + CLEAN.replace("\n", "\r\n").encode(),
    "CR and no last one": CLEAN.strip().replace("\n", "\r"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "big-endian and gzipped": gzip.compress(("\ufeff" + CLEAN).encode("utf-16-be")),
    "decimal commas": "a, cm;b, cm\n1,5;-2\n0,125;3,0E+02\n",
    "quoted decimal commas": 'a,b\n"1,5","\u22122"\n"0,125",+300\n',
    "named separator": "sep=:\n" + CLEAN.replace(",", ":"),
    "quotes and spaces": '"a\nb" , b \n" 1.5\xa0", -2\n .125 ,"300."\n',
    "blank rows": "\n,\na,b\n\n1.5,-2\n , \n0.125,300\n,\n\n",
    "title": "Sales; all of 2024\n\n" + CLEAN,
    "padded title and empty columns": ",Sales,,,\n,a,b,,\n,1.5,-2,,\n,0.125,300\n",
    "names from pandas": CLEAN.replace("a,b", "0,1"),
    "JSON Lines": gzip.compress(JSONL.encode()),
    "loose JSON Lines": '\ufeff{"a": "1.5", "b": -2}\r\n\r\n{"B": 300.0, "a": 0.125}',
    "arrays": '{"v": [[1.5], [-2]]}\n{"v": [0.125, 300]}\n',
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(tables, name):
    assert tables.numbers(SAVED[name]) == ROWS


def test_spellings_of_numbers(tables):
    data = 'a,b\n"1,234.5",1 234\n"1,234,567",1.234\nTRUE,no\n0.1e-307,12345678901234567890123\n'
    expected = [[1234.5, 1234], [1234567, 1.234], [1, 0], [0.1e-307, 12345678901234567890123.0]]
    assert tables.numbers(data) == expected
    assert tables.numbers("a;b\n1.234,5;1,234\n") == [[1234.5, 1.234]]


BAD = [
    ("a;b\n1;1.234\n2;1,5\n", ':2: column "b": "1.234" is ambiguous'),
    ("a;b\n1;2\n1.234;2\n", ':3: column "a": "1.234" is ambiguous'),
    ("a;b\n1.5;2\n1;1,234\n", ':3: column "b": "1,234" is ambiguous'),
    ('a,b\n"1,234",2\n', ':2: column "a": "1,234" is ambiguous'),
    ('"a\r\n",b\r\n\r\n1,n/a\r\n', ':4: column "b": "n/a" is not a finite number'),
    ("a,b\n1,2\n1,1e999\n", ':3: column "b": "1e999" is not a finite number'),
    ("a,b\n1,2\n1,1.2.3\n", ':3: column "b": "1.2.3" is not a finite number'),
    ("a,b\n1,\n", ':2: column "b": the cell is empty; fill it in, or pass --skip-bad-rows'),
    (CLEAN + "1,2,3\n", ":4: the header has 2 cells, and this row has 3"),
    (CLEAN + "1\n", ":4: the header has 2 cells, and this row has 1"),
    (CLEAN + CLEAN, ":4: the header comes again"),
    (CLEAN + '"1,2\n3,4\n', ":4: a quote opens in this row and is not closed"),
    (CLEAN + '"1,2\n"3",4\n', ":4: a quote opens in this row and is not closed"),
    (CLEAN + '"1"2,3\n', ":4: a quoted cell goes on after its closing quote"),
    ("a,a\n1,2\n", ':1: two columns are named "a"'),
    (b"gr\xf6\xdfe,b\n1,2\n", "is not UTF-8; save the file as UTF-8"),
    (CLEAN.encode("utf-16-le"), ":1: this is not text in UTF-8"),
    ("1.5,2\n3,4\n", ":1: this row holds numbers, so the file seems to have no header"),
    ("a,b\n", "it has no rows"),
    (" \n\n", "the file is empty"),
    (",a,b\n0,1,2\n", "pass --ignore 'Unnamed: 0'"),
    ("id,a,b\n0,1,2\n", 'takes 2 numbers a row, but there are 3, in the columns "id", "a", "b"'),
    ('[{"a": 1, "b": 2}]', "this is a JSON array"),
    (JSONL + '{"a": NaN, "b": 2}', ":3: the line is no JSON object: at character 9"),
    ("// exported today\n" + JSONL, ":1: the line is no JSON object"),
    (JSONL + '{"a": 1}', ':3: column "b": the cell is empty'),
    ('{"v": [1, 2]}\n{"v": [1]}', ':2: column "v": [1] has 1 values'),
    ('{"v": [1, null]}', ':1: column "v": [1, null] is not all finite numbers'),
]


@pytest.mark.parametrize(("data", "message"), BAD, ids=range(len(BAD)))
def test_bad_files(tables, data, message):
    assert message in tables.refusal(data)


def test_lines_and_characters_across_chunks(tables):
    x = random(3000, 2, dtype=float)
    lines = [f'{a!r},"{"😀" * (i % 9)}\r\n",{b!r}\r\n' for i, (a, b) in enumerate(x.tolist())]
    text = "a,note,b\r\n" + "".join(lines)
    assert tables.numbers(text.encode("utf-16"), "--ignore=note") == x.tolist()
    assert ":6002: column" in tables.refusal(text + "1,,?", "--ignore=note")


def test_a_pipe(tables):
    out = tables.folder / "out.csv"
    cotan("predict", tables.model, "--data=/dev/stdin", "--out", out, input=CLEAN)
    assert np.loadtxt(out, delimiter=",", skiprows=1).tolist() == ROWS


def test_skipped_rows_keep_their_places(tables):
    data = "a,b\n?,1\n1,2\n3\n\n4,5\n6,\n"
    assert tables.numbers(data, "--skip-bad-rows") == [[], [1, 2], [], [4, 5], []]
    assert "3 of 5 rows are skipped, the first at" in tables.notes
    assert "all rows are bad" in tables.refusal("a,b\n?,1\n", "--skip-bad-rows")
    assert "not closed" in tables.refusal(CLEAN + '"1,2\n3,4\n', "--skip-bad-rows")


def test_no_room_for_the_copy(tables, monkeypatch):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    monkeypatch.setitem(ENVIRONMENT, "TMPDIR", str(tables.folder))
    tables.call("predict", "a,b\n" + "1,2\n" * 100, status=1, preexec_fn=limit_files)
    assert f"temporary copy in {tables.folder}" in tables.notes
    assert sorted(path.name for path in tables.folder.iterdir()) == ["data", "model.onnx"]


def test_shapes_and_types(tables):
    tables.use(
        "(float[N,2,T] x) => (float[N,2] y) { y = ReduceMax<axes=[2], keepdims=0>(x) }", opset=13
    )
    assert tables.numbers("a,b,c,d,e,f\n1,3,2,4,6,5\n") == [[3, 6]]
    assert "a multiple of 2 numbers" in tables.refusal("a,b,c\n1,2,3\n")
    assert "does not fit the model's type f32" in tables.refusal("a,b\n1,1e39\n")

    graph = "(int64[N] x) => (double[N] y) { d = Sub(x, big)  y = Cast<to=11>(d) }"
    tables.use(graph, initializers={"big": 2**60})
    assert tables.numbers(f"x\n{2**60 + 1}\n") == [[1]]
    tables.use(passing(element="int8"))
    assert tables.numbers("a,b\n-128,127.0\n") == [[-128, 127]]
    for value in ("128", "-129", "1.5"):
        assert f'"{value}" does not fit the model\'s type i8' in tables.refusal(f"a,b\n0,{value}\n")


def test_inputs_by_name(tables):
    tables.use("(float[N,2] p, float[N,1] q) => (float[N,3] y) { y = Concat<axis=1>(p, q) }")
    assert tables.numbers('{"Q": 3, "id": "r1", "p": [1, 2]}') == [[1, 2, 3]]
    assert 'no column "q" for the model\'s input' in tables.refusal('{"p": [1, 2]}')


def test_a_tuned_model_finds_its_columns(trainable):
    data = "Y\nBy,me,on,Monday\nid,Größe,y,b\n1,5000,cat,1\n2,3,dog,2\n"
    flags = ["--target=Y", "--loss=cross-entropy"]
    assert 'no column "z" for --target; the columns are "id", "a"' in trainable.refusal(
        "id,a\n1,2\n", "--target=z", "--loss=mse", command="train"
    )
    recipe = trainable.train(data, *flags, "--ignore=id")
    assert (recipe["columns"], recipe["classes"]) == (["Größe", "b"], ["cat", "dog"])
    assert '"Größe" are 2500 times as large' in trainable.notes
    assert "after line 2" in trainable.notes

    other = "b,extra,GRÖSSE\n9,x,1\n1,x,9\n"
    assert [row[0] for row in trainable.rows(other)] == ["dog", "cat"]
    assert 'no column "b"' in trainable.refusal("Größe,c\n1,2\n")
    assert ':2: column "y": the label "cow" is not among' in trainable.refusal(
        "y,b,Größe\ncow,1,2\n", command="eval"
    )
    assert trainable.train("b,Größe,y\n1,2,cat\n2,1,dog\n", *flags)["columns"] == ["Größe", "b"]


def test_targets(tables):
    z = np.array(ROWS)
    log_p = z - np.logaddexp(z[:, :1], z[:, 1:])

    def loss(kind, header, first, second):
        data = f"a,{header},b\n1.5,{first},-2\n0.125,{second},300\n"
        return pytest.approx(tables.loss(data, f"--loss={kind}", f"--target={header}"))

    assert loss("cross-entropy", "y", "1.0", '" 0"') == -(log_p[0, 1] + log_p[1, 0]) / 2
    y = np.array([[0.25, 0.75], [1, 0]])
    assert loss("cross-entropy", "p,q", "0.25,0.75", "1,0") == -np.sum(y * log_p) / 2
    assert loss("mse", "p,q", "0.25,0.75", "1,0") == np.mean((z - y) ** 2)
    assert loss("bce", "p,q", "0.25,0.75", "true,no") == np.mean(np.logaddexp(0, z) - z * y)


def test_two_named_classes_and_bad_labels(tables):
    tables.use(passing("N,1"))
    flags = ["--loss=bce", "--target=y"]
    expected = (np.logaddexp(0, -2) + np.logaddexp(0, 3)) / 2
    assert tables.loss("x,y\n2,spam\n3,ham\n", *flags) == pytest.approx(expected)
    jsonl = '{"x": 2, "y": true}\n{"x": 3, "y": false}\n'
    assert tables.loss(jsonl, *flags) == pytest.approx(expected)
    for labels, message in {
        ("yes", "no", "maybe"): ':4: column "y": "maybe" is a third class',
        ("yes", "no", " "): ':4: column "y": the cell is empty',
        ("0", "1", "2"): ':4: column "y": "2" is no probability',
    }.items():
        data = "x,y\n" + "".join(f"1,{label}\n" for label in labels)
        assert message in tables.refusal(data, *flags, command="eval")

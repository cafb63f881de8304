import re
from pathlib import Path

from tools import write_reference

ROOT = Path(__file__).parents[2]
HEADER = """\
/* Sums, for x < y. See docs/api.md.
 *
 * A second paragraph. */
#ifndef COTAN_SUMS_H
#define COTAN_SUMS_H

#include <cotan/types.h>

#ifdef __cplusplus
#define CT_ZERO (0)
#else
#define CT_ZERO 0
#endif

typedef struct ct_terms {
    int a;

    /* The last. */
    int b;
} ct_terms;

/* ---- Adding ---- */

/* `a` * b, unlike ct_twice. */
CT_API int ct_product(int a,
                      int b);
/* Twice. */
CT_API int ct_twice(int a);

#endif
"""
SECTION = """\
## cotan/sums.h

Sums, for x \\< y. See [docs/api.md](api.md).

A second paragraph.

```c
#define CT_ZERO 0
```

```c
typedef struct ct_terms {
    int a;

    /* The last. */
    int b;
} ct_terms;
```

### Adding

```c
int ct_product(int a,
               int b);
```

`a` \\* b, unlike `ct_twice`.

```c
int ct_twice(int a);
```

Twice.
"""


def test_the_page_matches_the_headers(capsys):
    assert write_reference.main(["--check"]) == 0, capsys.readouterr().out


def test_the_page_declares_every_function():
    page = write_reference.write_page(ROOT / "include/cotan")
    code = "".join(re.findall(r"```c\n(.*?)```", page, re.DOTALL))
    headers = "".join(path.read_text() for path in ROOT.glob("include/cotan/**/*.h"))
    declared = re.findall(r"^CT_API [^(]*\b(ct_\w+)\(", headers, re.MULTILINE)
    assert sorted(re.findall(r"^\w[^(\n]*\b(ct_\w+)\(", code, re.MULTILINE)) == sorted(declared)


def test_a_change_in_a_header_is_noticed_and_carried_over(tmp_path, write, capsys):
    page, root = write("docs/reference.md"), ["--root", str(tmp_path)]
    write("include/cotan/sums.h", HEADER)
    assert write_reference.main(["--check", *root]) == 1
    assert "no longer matches" in capsys.readouterr().out

    assert write_reference.main(root) == 0
    assert page.read_text().endswith(SECTION)
    assert "| [`cotan/sums.h`](#cotansumsh) | Sums, for x \\< y |" in page.read_text()
    assert write_reference.main(["--check", *root]) == 0

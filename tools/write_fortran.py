"""Write the generated sources in fortran/ from the C headers.

The other sources there call ct_sum as c_sum, and so on. What they mention gets an interface, a type
or a constant. Functions that need no wrapper keep their names. A test compares the files with what
this would write, so the module cannot drift from the headers.
"""

import argparse
import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

NOTICE = "! Written by tools/write_fortran.py from the C headers. Do not edit."
HANDLES = ("ct_value", "ct_tensor", "ct_variable", "ct_function")
# Fortran programs use these structs as they are.
PUBLIC_STRUCTS = ("ct_value", "ct_scope")
# Their functions need no wrapper if they have only the plain types: no position, text or pointer.
DIRECT_HEADERS = (
    *("context.h", "value.h", "function.h", "grad.h", "control.h"),
    *("elementwise.h", "linalg.h", "random.h", "shape.h"),
)
PLAIN = (*HANDLES, "ct_scope", "ct_dtype", "double", "void")
SCALARS = {
    "bool": ("logical(c_bool)", ".false."),
    "double": ("real(c_double)", "0"),
    "size_t": ("integer(c_size_t)", "0"),
    "int64_t": ("integer(c_int64_t)", "0"),
    "uint64_t": ("integer(c_int64_t)", "0"),
    "uint32_t": ("integer(c_int32_t)", "0"),
    "ct_callback": ("type(c_funptr)", "c_null_funptr"),
}
OPERATORS = {
    "operator(+)": "add",
    "operator(-)": "sub",
    "operator(*)": "mul",
    "operator(/)": "div",
    "operator(**)": "pow",
    "operator(==)": "equal",
    "operator(/=)": "not_equal",
    "operator(<)": "less",
    "operator(<=)": "less_equal",
    "operator(>)": "greater",
    "operator(>=)": "greater_equal",
    "max": "maximum",
    "min": "minimum",
}
NUMBERS = {"double": "real(c_double)", "single": "real(c_float)", "integer": "integer"}


@dataclass(frozen=True)
class Declared:
    """A parameter, a field or a result."""

    type: str
    name: str
    is_pointer: bool = False
    is_const: bool = False
    extent: str = ""


@dataclass(frozen=True)
class Function:
    header: str
    result: Declared
    parameters: tuple[Declared, ...]

    def is_direct(self) -> bool:
        parts = (self.result, *self.parameters)
        return self.header in DIRECT_HEADERS and all(
            part.type in PLAIN and not part.is_pointer for part in parts
        )


@dataclass
class Api:
    functions: dict[str, Function] = field(default_factory=dict)
    structs: dict[str, list[Declared]] = field(default_factory=dict)
    enums: list[list[str]] = field(default_factory=list)
    enum_types: set[str] = field(default_factory=set)
    defaults: dict[str, str] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)


# ---- Reading C ----


def split_list(text: str) -> list[str]:
    """At the commas that no bracket holds."""
    items, depth = [""], 0
    for letter in text:
        depth += (letter in "({") - (letter in ")}")
        if letter == "," and not depth:
            items.append("")
        else:
            items[-1] += letter
    return [item.strip() for item in items if item.strip()]


def read_declaration(text: str) -> list[Declared]:
    """Such as "const char *no_decay, *name"."""
    if callback := re.search(r"\(\*(\w+)\)", text):
        return [Declared("ct_callback", callback[1])]
    kind, *rest = re.sub(r"\b(const|struct)\b", "", text).split(maxsplit=1)
    names = re.findall(r"(\**)\s*(\w+)(?:\[(\w+)\])?", "".join(rest))
    return [Declared(kind, name, bool(star), "const" in text, size) for star, name, size in names]


def read_header(path: Path, api: Api) -> None:
    text = re.sub(r"/\*.*?\*/|\\\n", "", path.read_text(encoding="utf-8"), flags=re.DOTALL)
    for head, rest in re.findall(r"^CT_API ([^;(]*)\(([^;]*)\);", text, re.MULTILINE):
        (result,) = read_declaration(head)
        parameters = tuple(part for item in split_list(rest) for part in read_declaration(item))
        if "..." not in rest:
            api.functions[result.name] = Function(path.name, result, parameters)
    for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", text, re.DOTALL):
        lines = filter(str.strip, body.split(";"))
        api.structs[name] = [part for line in lines for part in read_declaration(line)]
    for name, body in re.findall(r"\benum (\w*) ?\{(.*?)\}", text, re.DOTALL):
        api.enums.append(split_list(body))
        api.enum_types.add(name)
    api.aliases |= {new: old for old, new in re.findall(r"typedef (\w+) (\w+);", text)}
    api.defaults |= dict(re.findall(r"#define (CT_\w+_DEFAULTS)\s+(.*)", text))


def read_api(root: Path) -> Api:
    api = Api()
    for path in [*sorted((root / "include").rglob("*.h")), root / "fortran/glue.h"]:
        read_header(path, api)
    return api


# ---- Writing Fortran ----


def raw_name(name: str) -> str:
    return name if name in PUBLIC_STRUCTS else "c" + name.lower().removeprefix("ct")


def struct_of(api: Api, kind: str) -> str:
    """The struct's own name, or "" if the type is none."""
    name = api.aliases.get(kind, kind)
    return name if name in api.structs else ""


def type_and_zero(api: Api, part: Declared) -> tuple[str, str]:
    if part.is_pointer:
        return "type(c_ptr)", "c_null_ptr"
    if struct := struct_of(api, part.type):
        return f"type({raw_name(struct)})", f"{raw_name(struct)}()"
    return ("integer(c_int)", "0") if part.type in api.enum_types else SCALARS[part.type]


def dummy(api: Api, part: Declared) -> str:
    """A pointer to data is an optional argument, which is NULL when it is absent."""
    if part.type == "CFI_cdesc_t":
        return f"type(*), intent(in) :: {part.name}(..)"
    is_data = part.type in ("char", *SCALARS) or struct_of(api, part.type)
    if not (part.is_pointer and is_data):
        return f"{type_and_zero(api, part)[0]}, value, intent(in) :: {part.name}"
    kind = "character(kind=c_char)"
    if part.type != "char":
        kind = type_and_zero(api, Declared(part.type, part.name))[0]
    intent = "in" if part.is_const else "inout"
    extent = "" if part.type.endswith("_options") else "(*)"
    return f"{kind}, intent({intent}), optional :: {part.name}{extent}"


def interface(api: Api, name: str, function: Function) -> Iterator[str]:
    result = function.result
    kind = "subroutine" if result.type == "void" and not result.is_pointer else "function"
    names = ", ".join(part.name for part in function.parameters)
    yield f'    {kind} {name}({names}) bind(C, name="{result.name}")'
    yield "        import"
    yield from (f"        {dummy(api, part)}" for part in function.parameters)
    if kind == "function":
        yield f"        {type_and_zero(api, result)[0]} :: {name}"
    yield f"    end {kind}"


def derived_type(api: Api, name: str) -> Iterator[str]:
    yield f"type, bind(C) :: {raw_name(name)}"
    for part in api.structs[name]:
        kind, zero = type_and_zero(api, part)
        extent = f"({part.extent})" if part.extent else ""
        yield f"    {kind} :: {part.name}{extent} = {zero}"
    yield "end type"


def constant(api: Api, part: Declared, text: str) -> str:
    """A C initialiser in Fortran's spelling."""
    if part.extent:
        items = (constant(api, Declared(part.type, ""), item) for item in split_list(text[1:-1]))
        return f"[{', '.join(items)}]"
    if text == "NULL":
        return type_and_zero(api, part)[1]
    if struct := struct_of(api, part.type):
        pairs = zip(api.structs[struct], split_list(text[1:-1]), strict=True)
        return f"{raw_name(struct)}({', '.join(constant(api, *pair) for pair in pairs)})"
    if size := re.fullmatch(r"sizeof\((\w+)\)", text):
        return f"c_sizeof({raw_name(struct_of(api, size[1]))}())"
    if part.type == "bool":
        return f".{text}."
    if part.type == "double":
        return re.sub(r"[\d.]+(e-?\d+)?", lambda number: f"{float(number[0])}_c_double", text)
    return re.sub(r"(\d+) << (\d+)", r"ishft(\1_c_int64_t, \2)", text)


def struct_behind(api: Api, macro: str) -> str:
    return struct_of(api, re.findall(r"sizeof\((\w+)\)", api.defaults[macro])[0])


def structs_needed(api: Api, kinds: list[str]) -> list[str]:
    """Each comes after those that it holds."""
    needed: list[str] = []
    for struct in filter(None, (struct_of(api, kind) for kind in kinds)):
        held = [part.type for part in api.structs[struct] if not part.is_pointer]
        needed += [*structs_needed(api, held), struct]
    return list(dict.fromkeys(needed))


def module(name: str, job: str, head: list[str], body: list[str]) -> list[str]:
    inside = ["use, intrinsic :: iso_c_binding", *head, "", *body]
    lines = [line if line in ("", "contains") else f"    {line}" for line in inside]
    return [f"! {job}", f"module {name}", *lines, "end module"]


def direct_module(api: Api, words: set[str]) -> list[str]:
    direct = {name: f for name, f in api.functions.items() if f.is_direct()}
    body: list[str] = []
    public = [*PUBLIC_STRUCTS, *direct]
    for enum in api.enums:
        names = [item.split()[0] for item in enum]
        if words & set(names):
            body += ["enum, bind(C)", f"    enumerator :: {', '.join(enum)}", "end enum"]
            public += names
    body += [line for name in PUBLIC_STRUCTS for line in derived_type(api, name)]
    lines = [line for name, f in direct.items() for line in interface(api, name, f)]
    head = ["implicit none", "private", f"public :: {', '.join(public)}"]
    body += ["", "interface", *lines, "end interface"]
    return module("cotan_direct", "What a Fortran program uses as C has it.", head, body)


def raw_module(api: Api, words: set[str]) -> list[str]:
    functions = [f for name, f in api.functions.items() if raw_name(name) in words]
    macros = [macro for macro in api.defaults if raw_name(macro) in words]
    kinds = [part.type for f in functions for part in (f.result, *f.parameters)]
    structs = structs_needed(api, kinds + [struct_behind(api, macro) for macro in macros])
    body = [line for s in structs if s not in PUBLIC_STRUCTS for line in derived_type(api, s)]
    for macro in macros:
        struct = struct_behind(api, macro)
        value = constant(api, Declared(struct, ""), api.defaults[macro])
        body += [f"type({raw_name(struct)}), parameter :: {raw_name(macro)} = {value}"]
    lines = [line for f in functions for line in interface(api, raw_name(f.result.name), f)]
    body += ["", "interface", *lines, "end interface"]
    head = ["use cotan_direct", "implicit none"]
    return module("cotan_c", "What the wrappers call.", head, body)


def mixed_operation(name: str, operation: str, number: str, is_first: bool) -> Iterator[str]:
    x, scalar = ("b", "a") if is_first else ("a", "b")
    converted = f"ct_scalar_like({x}, real({scalar}, c_double))"
    yield f"type(ct_value) function {name}(a, b) result(y)"
    yield f"    type(ct_value), intent(in) :: {x}"
    yield f"    {number}, intent(in) :: {scalar}"
    yield f"    y = ct_{operation}({f'{converted}, b' if is_first else f'a, {converted}'})"
    yield "end function"


def arithmetic_module() -> list[str]:
    generics: list[str] = []
    functions: list[str] = []
    for generic, operation in OPERATORS.items():
        names = [f"ct_{operation}"]
        for word, number in NUMBERS.items():
            for is_first in (False, True):
                names.append(f"{word}_{operation}" if is_first else f"{operation}_{word}")
                functions += mixed_operation(names[-1], operation, number, is_first)
        generics += [f"interface {generic}", f"    procedure {', '.join(names)}", "end interface"]
    head = ["use cotan_direct", "implicit none", "private", f"public :: {', '.join(OPERATORS)}"]
    job = "Operators between two tensors, or a tensor and a number."
    return module("cotan_arithmetic", job, head, [*generics, "contains", *functions])


def source(lines: list[str]) -> str:
    def continued(line: str) -> str:
        indent = " " * (len(line) - len(line.lstrip()) + 4)
        return " &\n".join(
            textwrap.wrap(line, 98, subsequent_indent=indent, break_on_hyphens=False)
        )

    return "".join(f"{continued(line)}\n" for line in [NOTICE, "!", *lines])


def generate(root: Path) -> dict[Path, str]:
    api = read_api(root)
    code = "".join(path.read_text(encoding="utf-8") for path in (root / "fortran").glob("*.f90"))
    words = set(re.findall(r"\w+", code))
    defaults = " ".join(text for macro, text in api.defaults.items() if raw_name(macro) in words)
    words |= set(re.findall(r"\w+", defaults))
    modules = {
        "direct": direct_module(api, words),
        "c": raw_module(api, words),
        "arithmetic": arithmetic_module(),
    }
    folder = root / "fortran/generated"
    return {folder / f"{name}.f90": source(lines) for name, lines in modules.items()}


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only say which files would change")
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parents[1])
    args = parser.parse_args(argv)
    status = 0
    for path, text in generate(args.root).items():
        if path.is_file() and path.read_text(encoding="utf-8") == text:
            continue
        if args.check:
            print(f"{path.name} no longer matches the C headers; run tools/write_fortran.py")
            status = 1
        else:
            path.write_text(text, encoding="utf-8")
    return status


if __name__ == "__main__":
    sys.exit(main())

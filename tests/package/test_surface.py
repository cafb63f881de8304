"""The package's names and signatures against their record. Run as a script, it prints them."""

import inspect
from pathlib import Path

import cotan

RECORD = Path(__file__).parents[2] / "tools/records/python.txt"
# Only the package makes objects of the other classes.
MADE_BY_USERS = {"cotan.Tensor", "cotan.Variable", "cotan.torch.TrainingStep"}


def spelled(name, thing):
    try:
        signature = inspect.signature(thing)
    except (TypeError, ValueError):
        return name
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return f"{name}{inspect.Signature(bare)}"


def surface(name, thing):
    if inspect.ismodule(thing):
        members = getattr(thing, "__all__", None) or dir(thing)
    elif inspect.isclass(thing) and not issubclass(thing, Exception):
        members = dir(thing)
        yield spelled(name, thing) if name in MADE_BY_USERS else name
    else:
        members = []
        yield spelled(name, thing)
    for member in sorted(members):
        # cotan.torch needs PyTorch, and is here only if something has imported it.
        if not member.startswith("_") and member != "torch":
            yield from surface(f"{name}.{member}", getattr(thing, member))


def test_the_surface_is_the_recorded_one():
    assert list(surface("cotan", cotan)) == RECORD.read_text().splitlines()


if __name__ == "__main__":
    print(*surface("cotan", cotan), sep="\n")

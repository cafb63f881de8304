"""The cotan command, which is a program of its own beside this file."""

import os
import sys
from pathlib import Path


def main() -> None:
    os.execv(Path(__file__).with_name("cotan"), ["cotan", *sys.argv[1:]])


if __name__ == "__main__":
    main()

"""The same as `lipread train`."""

import sys

from lipread.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])

"""The same as `lipread evaluate`."""

import sys

from lipread.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])

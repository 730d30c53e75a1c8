"""`python -m alzray.sweep`, the same as `alzray sweep`."""

import sys

from alzray.cli import main

if __name__ == "__main__":
    main(["sweep", *sys.argv[1:]])

"""`python -m alzray`, the same as `alzray`."""

from alzray.cli import main

main()

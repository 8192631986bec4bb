"""`python -m bytelab`."""

from bytelab.cli import main

main()

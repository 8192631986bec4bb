#!/usr/bin/env python3
"""Writes FizzBuzz with print, without end: what anyone would write in Python."""

import argparse
import itertools
import signal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--start", type=int, default=1, help="the first number")
    start = parser.parse_args().start
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly when the reader leaves
    for number in itertools.count(start):
        if number % 15 == 0:
            print("FizzBuzz")
        elif number % 3 == 0:
            print("Fizz")
        elif number % 5 == 0:
            print("Buzz")
        else:
            print(number)


if __name__ == "__main__":
    main()

"""The cost of a launch with the namespace backend."""

import sys

from support.launch import against_bubblewrap

TARGET_RATIO = 0.6

if __name__ == "__main__":
    sys.exit(against_bubblewrap("namespace", TARGET_RATIO))

"""The cost of a launch with the Landlock backend."""

import sys

from support.launch import against_bubblewrap

TARGET_RATIO = 0.4

if __name__ == "__main__":
    sys.exit(against_bubblewrap("landlock", TARGET_RATIO))

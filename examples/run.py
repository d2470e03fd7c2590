"""Runs a command in a sandbox: python3 run.py"""

import sys

import pinfold

result = pinfold.run(["tr", "a-z", "A-Z"], input="hello from the sandbox\n",
                     limits={"timeout": "5s"})
if result.error:
    print(f"{result.error.code}: {result.error.message}", file=sys.stderr)
print(result.stdout, end="")
sys.exit(result.exit_code)

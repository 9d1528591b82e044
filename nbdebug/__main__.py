"""`python -m nbdebug`."""

import sys

from nbdebug.cli.main import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

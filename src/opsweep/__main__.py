import sys

from opsweep.cli import main

sys.exit(main())

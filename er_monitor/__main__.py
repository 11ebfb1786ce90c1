import sys

from er_monitor.cli import main

sys.exit(main())

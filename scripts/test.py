"""Set up .venv with everything that the tests need, and run them: python scripts/test.py [pytest arguments]"""

import os
import sys

import environment

if __name__ == "__main__":
    environment.install("tests", environment.development_requirements())
    # Many tests start a process, and under PYTHONDONTWRITEBYTECODE each would compile the package again.
    environment.run("python", "-m", "compileall", "-qq", "src", cwd=environment.CHECKOUT)
    workers = (os.cpu_count() or 1) + 1  # Many tests wait for a time-out or for the disk.
    every_core = [f"--numprocesses={workers}", "--dist=loadscope"] if "--quick" in sys.argv else []
    sys.exit(environment.run("python", "-m", "pytest", *every_core, *sys.argv[1:], cwd=environment.CHECKOUT))

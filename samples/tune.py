"""Tunes one convolution on this machine's GPU, and compiles it with the fastest schedule."""

import argparse
import subprocess
import sys

import convgemm
from from_mlir import MODEL, check

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db", default="tuned.json", help="the database to create or extend")
    parser.add_argument("--trials", default="8", help="how many schedules to measure")
    arguments = parser.parse_args()

    options = [f"--db={arguments.db}", f"--trials={arguments.trials}"]
    if subprocess.call([sys.executable, "-m", "convgemm", "tune", MODEL, *options]):
        sys.exit(1)
    check(convgemm.load(convgemm.compile(MODEL, flags=[f"--convgemm-tuning-db={arguments.db}"])))

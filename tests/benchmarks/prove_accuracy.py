"""Compare each model with the reference gas at random points: python prove_accuracy.py [--points N] [MODEL...]"""

import argparse
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "physics"))

from reference_comparison import MODELS, compare_model

QUANTITIES = ("densities", "constraints", "thermodynamics", "susceptibilities")
TOLERANCE = 1e-7


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", default=list(MODELS))
    parser.add_argument("--points", type=int, default=1000, help="points for the ideal gas; slower models use fewer")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print("| Model | Points | Refused | " + " | ".join(map(str.capitalize, QUANTITIES)) + " |\n" + "|---" * 7 + "|")
    failure_count = 0
    for model in args.models:
        max_errors, status_counts = {}, Counter()
        point_count = max(round(args.points * MODELS[model].point_fraction), 1)
        for point, status, errors in compare_model(model, point_count, args.seed):
            status_counts[status] += 1
            for quantity, error in errors.items():
                max_errors[quantity] = max(max_errors.get(quantity, 0), error)
                if not error <= TOLERANCE:
                    failure_count += 1
                    print(f"{model}: relative error of {quantity} is {error:.1e} at {point}", file=sys.stderr)
        rejected = ", ".join(f"{count} {status}" for status, count in status_counts.most_common() if status != "ok")
        cells = [f"{max_errors[quantity]:.0e}" if quantity in max_errors else "" for quantity in QUANTITIES]
        print(f"| {model} | {status_counts.total()} | {rejected or 0} | {' | '.join(cells)} |", flush=True)
    return 1 if failure_count else 0


if __name__ == "__main__":
    sys.exit(main())

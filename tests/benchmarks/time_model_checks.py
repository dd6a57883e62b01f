"""Measure the CPU time of the model checks, for 5 parameters and for 26."""

import time

import hrgx


def time_call(label, function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    print(f"{label:45} {time.process_time() - start:6.2f} s", flush=True)
    return result


def main():
    options = {"seed": 1, "progress": False}
    sweep = hrgx.open_dataset("central").calibrate(**options)
    cross_ev = hrgx.open_dataset("alice-pbpb-2760-nine-bins").calibrate(
        hrgx.HRG(interaction="cross-ev"), fixed={"mu_B": 0, "mu_S": 0, "mu_Q": 0}, ess=1000, **options
    )
    for size_label, result in (("5 parameters", sweep.sel(energy=39)), ("26 parameters", cross_ev)):
        for check in (hrgx.predictive_p_value, hrgx.leave_one_out, hrgx.evidence):
            time_call(f"{check.__name__}, {size_label}", check, result)
        time_call(f"origins, {size_label}", hrgx.origins, result, "p")
        time_call(f"compare_posteriors, {size_label}", hrgx.compare_posteriors, result, result)
        table = time_call(f"compare, {size_label}", hrgx.compare, {"one": result, "other": result})
        print(f"  with {int(table['refits'].sum())} refits; error of ln Z {float(table['log_evidence_error'][0]):.3f}")
    curve = time_call("freezeout_curve, 8 energies", hrgx.freezeout_curve, sweep)
    time_call("predict_at", hrgx.predict_at, curve, 14.5, ["pi+", "Omega-"])


if __name__ == "__main__":
    main()

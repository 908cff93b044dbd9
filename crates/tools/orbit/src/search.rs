//! Finds the moments at which a function of time changes or peaks.

const CROSSING_TOLERANCE_S: f64 = 1e-3;
const PEAK_TOLERANCE_S: f64 = 1e-2;

/// The last time on the way from `inside` to `outside` at which `holds` is true.
pub fn last_true(mut inside: f64, mut outside: f64, mut holds: impl FnMut(f64) -> bool) -> f64 {
    while (outside - inside).abs() > CROSSING_TOLERANCE_S {
        let middle = f64::midpoint(inside, outside);
        *(if holds(middle) { &mut inside } else { &mut outside }) = middle;
    }
    inside
}

/// The time and value of the maximum of a function with one peak, by golden section.
pub fn peak(mut from: f64, mut to: f64, mut value: impl FnMut(f64) -> f64) -> (f64, f64) {
    const GOLDEN: f64 = 0.381_966_011_250_105;
    let mut best = from + GOLDEN * (to - from);
    let mut best_value = value(best);
    // `from` is kept as the end nearer to `best`, so the ends may swap.
    while (to - from).abs() > PEAK_TOLERANCE_S {
        let probe = best + GOLDEN * (to - best);
        let probe_value = value(probe);
        if probe_value > best_value {
            (from, best, best_value) = (best, probe, probe_value);
        } else {
            (from, to) = (probe, from);
        }
    }
    (best, best_value)
}

/// As [`peak`], for a function whose peaks are several times `step` apart.
pub fn highest(from: f64, to: f64, step: f64, mut value: impl FnMut(f64) -> f64) -> (f64, f64) {
    let steps = ((to - from) / step).ceil().max(1.0) as usize;
    let time = |index: usize| from + (to - from) * index.min(steps) as f64 / steps as f64;
    let values: Vec<f64> = (0..=steps).map(|index| value(time(index))).collect();
    let mut best = (from, f64::NEG_INFINITY);
    for (index, &here) in values.iter().enumerate() {
        let before = index.saturating_sub(1);
        if here < values[before] || here < values[steps.min(index + 1)] {
            continue;
        }
        for candidate in [(time(index), here), peak(time(before), time(index + 1), &mut value)] {
            if candidate.1 > best.1 {
                best = candidate;
            }
        }
    }
    best
}

//! The binomial distribution, and the exact interval for a proportion.

/// The greatest proportion under which at most `count` successes still have probability `tail`.
pub(super) fn upper_bound(count: u64, trials: u64, tail: f64) -> f64 {
    if count >= trials {
        return 1.0;
    }
    let (mut low, mut high) = (0.0, 1.0);
    for _ in 0..50 {
        let middle = f64::midpoint(low, high);
        *(if cdf(count, trials, middle) > tail { &mut low } else { &mut high }) = middle;
    }
    high
}

/// The probability of at most `k` successes in `n` trials.
///
/// Terms are taken relative to the mode, outwards until they vanish: nothing overflows, and the
/// work grows as √n.
pub(super) fn cdf(k: u64, n: u64, p: f64) -> f64 {
    let mode = (((n + 1) as f64 * p) as u64).min(n);
    let ratio_to_previous = |i: u64| (n - i + 1) as f64 / i as f64 * p / (1.0 - p);
    let above = (mode + 1..=n).map(|i| (i, ratio_to_previous(i)));
    let below = (0..mode).rev().map(|i| (i, ratio_to_previous(i + 1).recip()));
    let (mut wanted, mut total) = (0.0, 0.0);
    for (i, term) in terms(above).chain(terms(below)).chain([(mode, 1.0)]) {
        total += term;
        if i <= k {
            wanted += term;
        }
    }
    wanted / total
}

fn terms(ratios: impl Iterator<Item = (u64, f64)>) -> impl Iterator<Item = (u64, f64)> {
    ratios.scan(1.0, |term, (i, ratio)| {
        *term *= ratio;
        (*term > 1e-18).then_some((i, *term))
    })
}

#[cfg(test)]
mod tests {
    use crate::binomial_interval;

    #[test]
    fn intervals_match_the_beta_quantiles() {
        for (successes, trials, low, high) in [
            (20, 20, 0.025_f64.powf(1.0 / 20.0), 1.0),
            (0, 10, 0.0, 0.308_497),
            (5, 10, 0.187_086, 0.812_914),
            (500_000, 1_000_000, 0.499_020, 0.500_980),
            (0, 0, 0.0, 1.0),
        ] {
            let interval = binomial_interval(successes, trials);
            assert!((interval.low - low).abs() < 1e-6, "{interval:?}");
            assert!((interval.high - high).abs() < 1e-6, "{interval:?}");
        }
    }
}

//! Recorded rates and delays, as series that repeat.
//!
//! Both formats have one number a line. Blank lines, and anything after a `#`, are skipped.

use std::time::Duration;

use crate::Series;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TraceError {
    #[error("line {line}: expected {expected}, found {found:?}")]
    Value { line: usize, expected: &'static str, found: String },
    #[error("line {0}: the time goes backwards")]
    Backwards(usize),
    #[error("the trace is empty or lasts no time")]
    Empty,
}

/// What one line of a Mahimahi trace lets through.
const OPPORTUNITY_BITS: f64 = 1500.0 * 8.0;
const MAX_DELAY_MS: f64 = 60_000.0;

/// Reads Mahimahi's format: each line is the millisecond by which one more packet may have gone,
/// and the last is the trace's length. The result is in bits a second.
pub fn rate(text: &str) -> Result<Series<f64>, TraceError> {
    let mut counts: Vec<(u32, u32)> = Vec::new();
    for (line, value) in values(text) {
        let at: u32 = value.parse().map_err(|_| unexpected(line, "whole milliseconds", value))?;
        match counts.last_mut() {
            Some((last, _)) if at.max(1) < *last => return Err(TraceError::Backwards(line)),
            Some((last, count)) if at.max(1) == *last => *count += 1,
            _ => counts.push((at.max(1), 1)),
        }
    }
    let ms = |at: u32| Duration::from_millis(at.into());
    let &(length, _) = counts.last().ok_or(TraceError::Empty)?;
    let changes = counts.iter().flat_map(|&(at, count)| {
        [(ms(at - 1), f64::from(count) * OPPORTUNITY_BITS * 1e3), (ms(at), 0.0)]
    });
    Ok(Series::new(0.0, changes, Some(ms(length))))
}

/// Reads one-way delays in milliseconds, each of which holds for `step`.
pub fn delay(text: &str, step: Duration) -> Result<Series<Duration>, TraceError> {
    let mut changes = Vec::new();
    let mut length = Duration::ZERO;
    for (line, value) in values(text) {
        let ms = value.parse().ok().filter(|ms| (0.0..=MAX_DELAY_MS).contains(ms));
        let ms = ms.ok_or_else(|| unexpected(line, "a delay of 0 to 60000 ms", value))?;
        changes.push((length, Duration::from_secs_f64(ms / 1e3)));
        length += step;
    }
    if length.is_zero() {
        return Err(TraceError::Empty);
    }
    Ok(Series::new(Duration::ZERO, changes, Some(length)))
}

fn values(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.trim_start_matches('\u{feff}').lines();
    let values = lines.map(|line| line.split_once('#').map_or(line, |(value, _)| value).trim());
    (1..).zip(values).filter(|(_, value)| !value.is_empty())
}

fn unexpected(line: usize, expected: &'static str, found: &str) -> TraceError {
    TraceError::Value { line, expected, found: found.chars().take(30).collect() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const fn ms(millis: u64) -> Duration {
        Duration::from_millis(millis)
    }

    #[test]
    fn one_opportunity_a_millisecond_is_twelve_megabits() {
        assert_eq!(rate("1\n"), Ok(Series::constant(12e6)));
    }

    #[test]
    fn a_rate_trace_keeps_its_gaps_and_repeats() {
        let series = rate("\u{feff}0\r\n1 \r\n\r\n4 # late\r\n").unwrap();
        assert_eq!([0, 1, 2, 3, 4].map(|at| series.at(ms(at))), [24e6, 0.0, 0.0, 12e6, 24e6]);
    }

    #[test]
    fn a_delay_trace_holds_each_value_for_a_step() {
        let series = delay("12\n16\n", ms(10)).unwrap();
        assert_eq!([0, 9, 10, 20].map(|at| series.at(ms(at))), [12, 12, 16, 12].map(ms));
    }

    #[test]
    fn faults_name_their_line() {
        assert_eq!(rate("5\n\n3\n"), Err(TraceError::Backwards(3)));
        assert_eq!(rate("# nothing\n"), Err(TraceError::Empty));
        for bad in ["12,5", "-1", "NaN", "inf"] {
            let error = delay(&format!("1\n{bad}"), ms(10)).unwrap_err();
            assert!(matches!(error, TraceError::Value { line: 2, .. }), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]

        #[test]
        fn a_period_carries_one_packet_a_line(mut times in prop::collection::vec(1..300u64, 1..200)) {
            times.sort();
            let text: String = times.iter().map(|at| format!("{at}\n")).collect();
            let length = ms(times[times.len() - 1]);
            let bits = rate(&text).unwrap().mean(length, 2 * length) * length.as_secs_f64();
            prop_assert!((bits / OPPORTUNITY_BITS - times.len() as f64).abs() < 1e-6);
        }
    }
}

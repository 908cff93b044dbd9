//! Maps values to pixels, and picks round values to label.

use crate::text::number;

/// A numeric axis. It grows to cover the values drawn on it.
#[derive(Clone, Debug)]
pub struct Axis {
    pub(super) label: String,
    spacing: Spacing,
    covered: Vec<f64>,
}

/// An axis fitted to its values and its place.
pub(super) struct Scale {
    spacing: Spacing,
    /// Its ends, after [`Spacing::apply`].
    ends: [f64; 2],
    pub pixels: [f64; 2],
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Spacing {
    Linear,
    Logarithmic,
    Symmetric,
}

impl Axis {
    pub fn linear(label: impl Into<String>) -> Self {
        Self { label: label.into(), spacing: Spacing::Linear, covered: Vec::new() }
    }

    /// Values that aren't positive are drawn at its start.
    pub fn logarithmic(label: impl Into<String>) -> Self {
        Self { spacing: Spacing::Logarithmic, ..Self::linear(label) }
    }

    /// Linear within about ±1 and logarithmic beyond (the inverse hyperbolic sine).
    pub fn symmetric(label: impl Into<String>) -> Self {
        Self { spacing: Spacing::Symmetric, ..Self::linear(label) }
    }

    /// Covers this value whatever is drawn.
    pub fn including(mut self, value: f64) -> Self {
        self.covered.push(value);
        self
    }

    pub(super) fn fit(&self, values: impl Iterator<Item = f64>, pixels: [f64; 2]) -> Scale {
        let spacing = self.spacing;
        let (low, high) = values
            .chain(self.covered.iter().copied())
            .map(|value| spacing.apply(value))
            .filter(|value| value.abs() < 1e300)
            .fold(None, |range, at| Some(range.map_or((at, at), |(l, h)| (at.min(l), at.max(h)))))
            .unwrap_or((0.0, 1.0));
        let size = high.abs().max(low.abs()).max(1e-3);
        let margin = if high - low > size * 1e-9 { (high - low) * 0.03 } else { size * 0.1 };
        let start = if low == 0.0 && spacing == Spacing::Linear { 0.0 } else { low - margin };
        Scale { spacing, ends: [start, high + margin], pixels }
    }
}

impl Scale {
    /// A value beyond the axis lands on its end.
    pub fn at(&self, value: f64) -> f64 {
        let ([low, high], [from, to]) = (self.ends, self.pixels);
        let share = (self.spacing.apply(value) - low) / (high - low);
        from + (to - from) * if share.is_nan() { 0.0 } else { share.clamp(0.0, 1.0) }
    }

    /// Pixels and labels.
    pub fn ticks(&self) -> Vec<(f64, String)> {
        let [low, high] = self.ends;
        let ticks = match self.spacing {
            Spacing::Linear => even_steps(low, high),
            Spacing::Logarithmic if high - low > 0.7 => decades(low, high),
            Spacing::Logarithmic => even_steps(10_f64.powf(low), 10_f64.powf(high)),
            Spacing::Symmetric if high - low > 3.0 => {
                let above = decades(0.0, high.max(-low).sinh().log10().clamp(1.5, 300.0));
                let below = above.iter().rev().map(|&(value, exponent)| (-value, exponent));
                let all = below.chain([(0.0, 0.0)]).chain(above.iter().copied());
                all.filter(|(value, _)| (low..=high).contains(&value.asinh())).collect()
            }
            Spacing::Symmetric => even_steps(low.sinh(), high.sinh()),
        };
        let label = |value, exponent: f64| number(value, (-exponent).max(0.0) as usize, false);
        ticks.into_iter().map(|(value, power)| (self.at(value), label(value, power))).collect()
    }
}

impl Spacing {
    fn apply(self, value: f64) -> f64 {
        match self {
            Self::Linear => value,
            Self::Logarithmic => value.log10(),
            Self::Symmetric => value.asinh(),
        }
    }
}

/// Multiples of 1, 2 or 5 times a power of ten, each with that power's exponent.
fn even_steps(low: f64, high: f64) -> Vec<(f64, f64)> {
    let rough = (high - low) / 9.0;
    let exponent = (rough / 5.0).log10().ceil();
    let steps = [1.0, 2.0, 5.0].map(|factor| factor * 10_f64.powf(exponent));
    let step = steps.into_iter().find(|&step| step >= rough).unwrap_or(steps[2]);
    let multiples = (0..12).map(|index| ((low / step).ceil() + f64::from(index)) * step);
    multiples.filter(|&value| value <= high).map(|value| (value, exponent)).collect()
}

fn decades(low: f64, high: f64) -> Vec<(f64, f64)> {
    let factors: &[f64] = match high - low {
        ..1.5 => &[1.0, 2.0, 3.0, 5.0, 7.0],
        ..4.0 => &[1.0, 2.0, 5.0],
        _ => &[1.0],
    };
    (low.floor() as i32..=high.floor() as i32)
        .step_by(1 + (high - low) as usize / 10)
        .flat_map(|power| factors.iter().map(move |f| (f * 10_f64.powi(power), f64::from(power))))
        .filter(|(value, _)| (low..=high).contains(&value.log10()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: Axis, values: &[f64]) -> String {
        let ticks = axis.fit(values.iter().copied(), [0.0, 100.0]).ticks();
        ticks.into_iter().map(|(_, label)| label).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round() {
        assert_eq!(labels(Axis::linear(""), &[0.0, 100.0]), "0 20 40 60 80 100");
        assert_eq!(labels(Axis::linear(""), &[-0.1, 0.2]), "−0.10 −0.05 0.00 0.05 0.10 0.15 0.20");
        assert_eq!(labels(Axis::logarithmic(""), &[0.0, 0.5, 60.0]), "0.5 1 2 5 10 20 50");
        assert_eq!(labels(Axis::symmetric(""), &[-2.0, 30.0]), "−2 −1 0 1 2 5 10 20");
        for values in [&[][..], &[0.0], &[7.0, 7.0], &[f64::NAN, f64::INFINITY], &[1e-200, 1e200]] {
            assert!(labels(Axis::linear(""), values).contains(' '), "{values:?}");
            assert!(labels(Axis::logarithmic(""), values).contains(' '), "{values:?}");
        }
    }
}

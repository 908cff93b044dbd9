//! Lines over two axes, and cumulative distributions as a case of them.

use super::Svg;
use super::axis::Axis;
use super::canvas::{Canvas, FOOT, GRID, Key, WIDTH, colour};
use crate::Sample;

const HEIGHT: f64 = 300.0;
const LEFT: f64 = 72.0;

/// Curves take their colours in the order added, as a [`Chart`](super::Chart)'s series do.
#[derive(Clone, Debug)]
pub struct Curves {
    x: Axis,
    y: Axis,
    curves: Vec<(String, Vec<[f64; 2]>)>,
}

impl Curves {
    pub fn new(x: Axis, y: Axis) -> Self {
        Self { x, y, curves: Vec::new() }
    }

    /// A curve with no points keeps its colour but isn't shown.
    pub fn add(&mut self, name: &str, points: impl IntoIterator<Item = [f64; 2]>) {
        self.curves.push((name.into(), points.into_iter().collect()));
    }

    /// Adds the steps of the percentage of a sample at or below each value.
    pub fn add_distribution(&mut self, name: &str, sample: Option<&Sample>) {
        let values = sample.map_or(&[][..], Sample::values);
        let percent = |count: usize| 100.0 * count as f64 / values.len() as f64;
        let step = |(below, &value)| [[value, percent(below)], [value, percent(below + 1)]];
        self.add(name, values.iter().enumerate().flat_map(step));
    }

    pub fn to_svg(&self) -> Svg {
        let shown = || self.curves.iter().enumerate().filter(|(_, curve)| !curve.1.is_empty());
        let values = |axis: usize| shown().flat_map(|(_, curve)| &curve.1).map(move |at| at[axis]);
        let mut canvas = Canvas::default();
        let legend: Vec<_> =
            shown().map(|(at, curve)| (Key::Colour(colour(at)), &*curve.0)).collect();
        let top = canvas.legend(LEFT, &legend);
        let bottom = top + HEIGHT;
        let x = self.x.fit(values(0), [LEFT, WIDTH - 20.0]);
        let y = self.y.fit(values(1), [bottom, top]);
        for (height, label) in y.ticks() {
            canvas.line([LEFT - 4.0, height], [x.pixels[1], height], GRID, 1.0);
            canvas.text([LEFT - 8.0, height], "end", &label);
        }
        canvas.upright_text([12.0, f64::midpoint(top, bottom)], &self.y.label);
        canvas.horizontal_axis(&x, &self.x.label, [top, bottom]);
        for (index, (_, points)) in shown() {
            let mut steps: Vec<String> =
                points.iter().map(|at| format!("{:.1} {:.1}", x.at(at[0]), y.at(at[1]))).collect();
            steps.dedup();
            canvas.path(&format!("M{}", steps.join("L")), colour(index), 1.8);
        }
        canvas.finish(bottom + FOOT, &format!("{} against {}", self.y.label, self.x.label))
    }
}

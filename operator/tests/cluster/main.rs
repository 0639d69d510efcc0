//! Tests against a real cluster. `tests/run cluster` runs the three modules one after the other,
//! because each installs the chart in its own way.

mod chart;
mod control_plane;
mod pods;
mod support;

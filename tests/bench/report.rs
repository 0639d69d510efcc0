//! The figures of a run, as a table and as JSON.

use std::{collections::BTreeMap, fmt, path::Path, time::Duration};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::Options;

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub gateway: String,
    pub machine: String,
    pub scale: f64,
    pub figures: Vec<Figure>,
    /// Why a scenario stopped, by its name.
    pub failures: BTreeMap<String, String>,
    pub skipped: Vec<String>,
    /// What a reader must know that is no figure.
    #[serde(default)]
    pub notes: Vec<String>,
    /// The run that the relative targets come from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against: Option<Box<Report>>,
}

#[derive(Serialize, Deserialize)]
pub struct Figure {
    pub name: String,
    pub value: f64,
    pub unit: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Verdict>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    pub at_most: f64,
    pub held: bool,
}

impl Report {
    pub fn new(options: &Options) -> Result<Self> {
        let read =
            |path| std::fs::read_to_string(path).context("the benchmark needs Linux's /proc");
        let (cpus, load) = (read("/proc/cpuinfo")?, read("/proc/loadavg")?);
        let model = cpus.lines().find(|line| line.starts_with("model name"));
        let model = model
            .and_then(|line| line.split_once(": "))
            .map_or("CPU", |it| it.1);
        let cores = std::thread::available_parallelism()?;
        let load = load.split(' ').next().unwrap_or_default();
        Ok(Self {
            gateway: match options.pods {
                _ if !options.url.is_empty() => options.url.join(", "),
                _ if options.bare => "Claw Gateway on SQLite".into(),
                1 => "Claw Gateway, 1 pod with Postgres and NATS".into(),
                pods => format!("Claw Gateway, {pods} pods with Postgres and NATS"),
            },
            machine: format!("{model}, {cores} cores, load average {load} at the start"),
            scale: options.scale,
            figures: Vec::new(),
            failures: BTreeMap::new(),
            skipped: Vec::new(),
            notes: Vec::new(),
            against: None,
        })
    }

    pub fn read(path: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(path)?)?);
        read().with_context(|| format!("cannot read the JSON of a run from {}", path.display()))
    }

    pub fn figure(&self, name: &str) -> Option<&Figure> {
        self.figures.iter().find(|figure| figure.name == name)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{}\n{}", self.gateway, self.machine)?;
        if self.scale < 1.0 {
            writeln!(
                out,
                "At scale {}; the targets are meant for scale 1",
                self.scale
            )?;
        }
        let mut scenario = None;
        for figure in &self.figures {
            if figure.name.split('.').next() != scenario {
                scenario = figure.name.split('.').next();
                writeln!(out)?;
            }
            let target = figure.target.as_ref().map_or_else(String::new, |target| {
                let verdict = if target.held { "held" } else { "MISSED" };
                format!("at most {:<6} {verdict}", rounded(target.at_most))
            });
            let (name, value, unit) = (&figure.name, rounded(figure.value), &figure.unit);
            writeln!(
                out,
                "{}",
                format!("{name:<60} {value:>9} {unit:<14} {target}").trim_end()
            )?;
        }
        let targets = || self.figures.iter().filter_map(|it| it.target.as_ref());
        if targets().next().is_some() {
            let held = targets().filter(|target| target.held).count();
            writeln!(
                out,
                "\n{held} of {} targets measured held",
                targets().count()
            )?;
        }
        for note in &self.notes {
            writeln!(out, "{note}")?;
        }
        for name in &self.skipped {
            writeln!(out, "{name} was skipped: it needs our pods with NATS")?;
        }
        for (name, cause) in &self.failures {
            writeln!(out, "{name} FAILED: {cause}")?;
        }
        Ok(())
    }
}

/// Three significant digits, or all those of a larger or whole number.
pub fn rounded(value: f64) -> String {
    let decimals = match value.fract() {
        0.0 => 0,
        _ => (2.0 - value.abs().log10().floor()).max(0.0) as usize,
    };
    format!("{value:.decimals$}")
}

/// Adds figures to a report, under a scenario's name.
pub struct Recorder<'a> {
    prefix: String,
    pub report: &'a mut Report,
}

impl<'a> Recorder<'a> {
    pub fn new(prefix: &str, report: &'a mut Report) -> Self {
        let prefix = prefix.into();
        Self { prefix, report }
    }

    pub fn under(&mut self, part: &str) -> Recorder<'_> {
        Recorder::new(&format!("{}.{part}", self.prefix), self.report)
    }

    /// Leaves out what could not be measured.
    pub fn put(&mut self, name: &str, value: impl Into<Option<f64>>, unit: &str) {
        if let Some(value) = value.into().filter(|value| value.is_finite()) {
            self.report.figures.push(Figure {
                name: format!("{}.{name}", self.prefix),
                value,
                unit: unit.into(),
                target: None,
            });
        }
    }

    pub fn note(&mut self, text: &str) {
        self.report.notes.push(format!("{}: {text}", self.prefix));
    }

    /// Records the median and the 99th percentile, and returns the median in milliseconds.
    pub fn times(
        &mut self,
        name: &str,
        samples: impl IntoIterator<Item = Duration>,
    ) -> Option<f64> {
        let mut samples: Vec<_> = samples.into_iter().collect();
        samples.sort_unstable();
        let percentile = |percent: usize| {
            let index = (samples.len() * percent).div_ceil(100).checked_sub(1)?;
            Some(samples[index].as_secs_f64() * 1000.0)
        };
        self.put(&format!("{name}.p50"), percentile(50), "ms");
        self.put(&format!("{name}.p99"), percentile(99), "ms");
        percentile(50)
    }

    pub fn ratio(&mut self, name: &str, value: Option<f64>, base: Option<f64>) {
        self.put(
            name,
            value.zip(base).map(|(value, base)| value / base),
            "times",
        );
    }
}

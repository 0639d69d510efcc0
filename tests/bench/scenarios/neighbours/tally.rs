//! What became of the noisy tenant's requests.

use std::{cell::RefCell, cmp::Reverse, collections::BTreeMap, time::Duration};

use claw_protocol::ErrorShape;

use crate::report::Recorder;

const CAUSES_SHOWN: usize = 3;

/// Why a request was not carried out.
#[derive(Debug)]
pub enum Miss {
    Refused(ErrorShape),
    Failed(String),
}

pub type Outcome<T> = Result<T, Miss>;

impl<E: std::error::Error + Send + Sync + 'static> From<E> for Miss {
    fn from(error: E) -> Self {
        Self::Failed(format!("{:#}", anyhow::Error::new(error)))
    }
}

impl Miss {
    pub fn into_error(self) -> anyhow::Error {
        match self {
            Self::Refused(error) => error.into(),
            Self::Failed(cause) => anyhow::anyhow!(cause),
        }
    }
}

fn limit_of(error: &ErrorShape) -> Option<&str> {
    error.details.as_ref()?["limit"].as_str()
}

/// How often each kind of failure was seen.
#[derive(Default)]
pub struct Causes(BTreeMap<String, usize>);

impl Causes {
    pub fn add(&mut self, cause: String) {
        *self.0.entry(cause).or_default() += 1;
    }

    pub fn total(&self) -> usize {
        self.0.values().sum()
    }

    pub fn record(&self, out: &mut Recorder<'_>) {
        let mut causes = Vec::from_iter(&self.0);
        causes.sort_by_key(|(_, count)| Reverse(**count));
        for (cause, count) in causes.into_iter().take(CAUSES_SHOWN) {
            out.note(&format!("{count} times: {cause:.200}"));
        }
    }
}

#[derive(Default)]
pub struct Tally {
    /// Names, values and units, in the order of their first use.
    figures: RefCell<Vec<(String, f64, &'static str)>>,
    failures: RefCell<Causes>,
}

impl Tally {
    pub fn add(&self, name: &str, value: f64, unit: &'static str) {
        let mut figures = self.figures.borrow_mut();
        match figures.iter_mut().find(|it| it.0 == name) {
            Some(figure) => figure.1 += value,
            None => figures.push((name.into(), value, unit)),
        }
    }

    /// Counts `work` as done, refused by a limit, or failed. If it is dropped, it is unfinished.
    pub async fn count<T>(&self, what: &str, work: impl Future<Output = Outcome<T>>) -> Option<T> {
        self.add(&format!("{what}.done"), 0.0, "");
        self.add(&format!("{what}.unfinished"), 1.0, "");
        let outcome = work.await;
        self.add(&format!("{what}.unfinished"), -1.0, "");
        self.count_outcome(what, outcome)
    }

    pub fn count_outcome<T>(&self, what: &str, outcome: Outcome<T>) -> Option<T> {
        let add = |ending: &str| self.add(&format!("{what}.{ending}"), 1.0, "");
        match outcome {
            Ok(result) => {
                add("done");
                return Some(result);
            }
            Err(Miss::Refused(ref error)) if let Some(limit) = limit_of(error) => {
                add(&format!("refused.{limit}"));
            }
            Err(miss) => {
                add("failed");
                let cause = format!("{what}: {}", miss.into_error());
                self.failures.borrow_mut().add(cause);
            }
        }
        None
    }

    /// Repeats `request` after each retryable refusal, as late as that advises.
    pub async fn retrying<T>(&self, mut request: impl AsyncFnMut() -> Outcome<T>) -> Outcome<T> {
        loop {
            match request().await {
                Err(Miss::Refused(error)) if error.retryable => {
                    let limit = limit_of(&error).unwrap_or("unavailable");
                    self.add(&format!("retried.{limit}"), 1.0, "");
                    let wait = Duration::from_millis(error.retry_after_ms.unwrap_or(1000));
                    tokio::time::sleep(wait.mul_f64(1.0 + fastrand::f64() / 4.0)).await;
                }
                outcome => return outcome,
            }
        }
    }

    pub fn record(self, out: &mut Recorder<'_>) {
        for (name, value, unit) in self.figures.take() {
            out.put(&name, value, unit);
        }
        self.failures.take().record(out);
    }
}

//! Counts the tokens of every request to a model, however the request ends.

use std::sync::OnceLock;

use parking_lot::Mutex;

use super::BYTES_PER_TOKEN;
use super::errors::failure::Failure;
use super::prompt::Prompt;
use super::wire::decode::Decoder;
use crate::domain::{ModelCalls, Money, Payer, Price, Spending, Tenant};
use crate::metrics::METRICS;
use crate::transcript::{Reply, Usage};

/// The tenant that a run's model calls are for, and the calls that are not yet stored as its usage.
pub struct Meter {
    pub tenant: Tenant,
    /// Set when the run is loaded, which is before its first call.
    pub payer: OnceLock<Payer>,
    /// Likewise. It names the span that the calls belong to.
    pub traceparent: OnceLock<Option<String>>,
    unstored: Mutex<Vec<Spending>>,
    calls: Mutex<ModelCalls>,
}

impl Meter {
    pub fn new(tenant: Tenant) -> Self {
        Self {
            tenant,
            payer: OnceLock::new(),
            traceparent: OnceLock::new(),
            unstored: Mutex::default(),
            calls: Mutex::default(),
        }
    }

    pub fn parent_span(&self) -> Option<&str> {
        self.traceparent.get()?.as_deref()
    }

    pub fn calls(&self) -> ModelCalls {
        self.calls.lock().clone()
    }

    pub(super) fn note_call(&self, model: &str, failure: Option<&str>) {
        let mut calls = self.calls.lock();
        (calls.model, calls.failure) = (Some(model.to_owned()), failure.map(str::to_owned));
    }

    /// Oldest first.
    pub fn unstored(&self) -> Vec<Spending> {
        self.unstored.lock().clone()
    }

    pub fn mark_stored(&self, count: usize) {
        let mut unstored = self.unstored.lock();
        let count = count.min(unstored.len());
        unstored.drain(..count);
    }

    pub(super) fn record(
        &self,
        model: String,
        price: Option<Price>,
        reported: Usage,
        estimated: Usage,
    ) {
        let counts = [
            ("input", reported.input),
            ("output", reported.output),
            ("cache_read", reported.cache_read),
            ("cache_write", reported.cache_write),
        ];
        for (kind, count) in counts {
            METRICS.tokens.with_label_values(&[kind]).inc_by(count);
        }
        for usage in [reported, estimated] {
            let [input, output] = &mut self.calls.lock().tokens;
            *input = input.saturating_add(usage.total() - usage.output);
            *output = output.saturating_add(usage.output);
        }
        let call = Spending {
            payer: self.payer.get().cloned().unwrap_or_default(),
            model,
            price,
            reported,
            estimated,
        };
        let cost: Money = call.cost().into_iter().sum();
        METRICS
            .spend
            .with_label_values(&[&call.model])
            .inc_by(cost.units());
        self.unstored.lock().push(call);
    }
}

/// One request to a provider. It is also counted when dropped, so that an abort cannot skip the count.
pub(super) struct MeteredCall<'a, D: Decoder> {
    meter: &'a Meter,
    prompt: &'a Prompt<'a>,
    price: Option<Price>,
    pub decoder: D,
    has_ended: bool,
}

impl<'a, D: Decoder> MeteredCall<'a, D> {
    pub fn new(meter: &'a Meter, prompt: &'a Prompt<'a>, price: Option<Price>) -> Self {
        Self {
            meter,
            prompt,
            price,
            decoder: D::default(),
            has_ended: false,
        }
    }

    /// A request that fails before any output or usage arrives is not counted, so that users do not
    /// pay for an outage.
    pub fn finish(mut self, exchanged: Result<(), Failure>) -> Result<Reply, Failure> {
        if exchanged.is_ok() || self.decoder.size() > 0 || self.decoder.usage().is_some() {
            self.count();
        }
        self.has_ended = true;
        exchanged?;
        std::mem::take(&mut self.decoder).finish()
    }

    fn count(&self) {
        let written = self.decoder.size().div_ceil(BYTES_PER_TOKEN) as u64;
        let usage = self.decoder.usage();
        let estimated = match usage {
            Some(_) if self.decoder.is_complete() => Usage::default(),
            // Anthropic reports the prompt's size first, and the answer's only at the end.
            Some(usage) => Usage::uncached(0, written.saturating_sub(usage.output)),
            None => Usage::uncached(self.prompt.request.estimated_tokens(), written),
        };
        let (model, reported) = (self.prompt.profile.reference(), usage.unwrap_or_default());
        self.meter.record(model, self.price, reported, estimated);
    }
}

impl<D: Decoder> Drop for MeteredCall<'_, D> {
    fn drop(&mut self) {
        if !self.has_ended {
            self.count();
        }
    }
}

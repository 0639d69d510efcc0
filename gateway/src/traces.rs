//! OpenTelemetry spans. They hold names and counts, and no content. While tracing is off, none is made.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Duration;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue, Value};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, SpanData, SpanExporter};

pub use opentelemetry::trace::SpanKind;

use crate::metrics::InternalError;

const NAME: &str = "claw-gateway";
const HEADER: &str = "traceparent";
const FLUSH_LIMIT: Duration = Duration::from_secs(2);

static TRACING: OnceLock<(SdkTracerProvider, SdkTracer)> = OnceLock::new();

/// Turns tracing on if the standard variables name a receiver.
pub fn start() -> anyhow::Result<()> {
    let variable = |name: &str| {
        std::env::var(name)
            .unwrap_or_default()
            .trim()
            .to_lowercase()
    };
    let endpoints = [
        "OTEL_EXPORTER_OTLP_ENDPOINT",
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    ];
    if endpoints.iter().all(|name| variable(name).is_empty())
        || variable("OTEL_SDK_DISABLED") == "true"
        || variable("OTEL_TRACES_EXPORTER") == "none"
    {
        return Ok(());
    }
    let protocols = [
        "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL",
        "OTEL_EXPORTER_OTLP_PROTOCOL",
    ];
    if let Some(name) = protocols
        .into_iter()
        .find(|name| !variable(name).is_empty())
        && variable(name) != "http/protobuf"
    {
        tracing::warn!("{name} is ignored: traces are sent as http/protobuf, usually to port 4318");
    }
    let exporter = opentelemetry_otlp::SpanExporter::builder()
        .with_http()
        .build();
    // The library's error can quote the address, which may hold a key.
    let exporter = exporter.map_err(|_| {
        anyhow::anyhow!(
            "the OTEL_EXPORTER_OTLP_ variables cannot be used: check the endpoint's URL"
        )
    })?;
    let mut resource = Resource::builder();
    if variable("OTEL_SERVICE_NAME").is_empty()
        && !variable("OTEL_RESOURCE_ATTRIBUTES").contains("service.name=")
    {
        resource = resource.with_service_name(NAME);
    }
    let host = sysinfo::System::host_name().into_iter();
    let resource = resource.with_attributes(host.map(|it| KeyValue::new("host.name", it)));
    let provider = SdkTracerProvider::builder()
        .with_batch_exporter(Reporting(exporter))
        .with_resource(resource.build())
        .build();
    let tracer = provider.tracer(NAME);
    TRACING.get_or_init(|| (provider, tracer));
    Ok(())
}

/// Sends the spans that have ended. This blocks.
pub fn stop() {
    if let Some((provider, _)) = TRACING.get() {
        let _ = provider.shutdown_with_timeout(FLUSH_LIMIT);
    }
}

/// Counts and logs the batches that are lost.
#[derive(Debug)]
struct Reporting(opentelemetry_otlp::SpanExporter);

impl SpanExporter for Reporting {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let report = |_: &_| {
            InternalError::Traces
                .report("the receiver at OTEL_EXPORTER_OTLP_ENDPOINT did not take a batch of spans")
        };
        self.0.export(batch).await.inspect_err(report)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}

/// It ends when it is dropped.
#[derive(Default)]
pub struct Span(Option<Box<opentelemetry_sdk::trace::Span>>);

impl Span {
    /// `parent` is a W3C `traceparent`. Without a valid one, the span starts a trace.
    pub fn start(parent: Option<&str>, kind: SpanKind, name: std::fmt::Arguments<'_>) -> Self {
        Self(TRACING.get().map(|(_, tracer)| {
            let headers =
                HashMap::<_, _>::from_iter(parent.map(|it| (HEADER.to_owned(), it.to_owned())));
            let parent =
                TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
            let span = tracer.span_builder(name.to_string()).with_kind(kind);
            Box::new(span.start_with_context(tracer, &parent))
        }))
    }

    /// What makes this the parent of another span, on any pod.
    pub fn traceparent(&self) -> Option<String> {
        let context =
            Context::new().with_remote_span_context(self.0.as_ref()?.span_context().clone());
        let mut headers = HashMap::new();
        TraceContextPropagator::new().inject_context(&context, &mut headers);
        headers.remove(HEADER)
    }

    pub fn text(&mut self, key: &'static str, text: &str) -> &mut Self {
        self.set(key, || text.to_owned().into())
    }

    pub fn list(&mut self, key: &'static str, only_item: &'static str) -> &mut Self {
        self.set(key, || {
            Value::Array(vec![opentelemetry::StringValue::from(only_item)].into())
        })
    }

    pub fn count(&mut self, key: &'static str, count: u64) -> &mut Self {
        self.set(key, || i64::try_from(count).unwrap_or(i64::MAX).into())
    }

    /// `kind` is a word from a closed set. An error's message could quote content.
    pub fn fail(&mut self, kind: &'static str) {
        if let Some(span) = &mut self.text("error.type", kind).0 {
            span.set_status(Status::error(kind));
        }
    }

    fn set(&mut self, key: &'static str, value: impl FnOnce() -> Value) -> &mut Self {
        if let Some(span) = &mut self.0 {
            span.set_attribute(KeyValue::new(key, value()));
        }
        self
    }
}

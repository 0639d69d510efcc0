//! OpenTelemetry traces, decoded with the protocol's own definitions.

use std::sync::Arc;

use axum::{Router, body::Bytes, routing::post};
use claw_tests::{model::Answer, *};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Typed;
use parking_lot::Mutex;
use prost::Message;
use serde_json::{Value, json};

use crate::tools::calling;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";

#[derive(Clone, Default)]
struct Receiver(Arc<Mutex<Vec<Value>>>);

impl Receiver {
    async fn start(&self, plan: Plan) -> Deployment {
        let receiver = self.clone();
        let routes = Router::new().route(
            "/v1/traces",
            post(async move |body: Bytes| receiver.take(body)),
        );
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, routes).into_future());
        let gateway = json!({"auth": {"tokens": [{"name": "ann", "token": "ann"}]}, "http": {"endpoints": {"chatCompletions": {"enabled": true}}}});
        let plan = plan
            .config(json!({"gateway": gateway}))
            .variable("CLAW_DRAIN_SECONDS", "0");
        plan.variable("OTEL_EXPORTER_OTLP_ENDPOINT", &url)
            .variable("OTEL_BSP_SCHEDULE_DELAY", "50")
            .start()
            .await
    }

    fn take(&self, body: Bytes) {
        let request = ExportTraceServiceRequest::decode(body).unwrap();
        let scopes = request
            .resource_spans
            .into_iter()
            .flat_map(|it| it.scope_spans);
        for span in scopes.flat_map(|it| it.spans) {
            let mut flat = json!({
                "name": span.name, "kind": span.kind, "trace": hex::encode(span.trace_id),
                "id": hex::encode(span.span_id), "parent": hex::encode(span.parent_span_id),
            });
            for attribute in span.attributes {
                flat[attribute.key] = match attribute.value.unwrap().value.unwrap() {
                    Typed::StringValue(text) => text.into(),
                    Typed::IntValue(number) => number.into(),
                    other => format!("{other:?}").into(),
                };
            }
            self.0.lock().push(flat);
        }
    }

    async fn span(&self, shape: Value) -> Value {
        let find = || self.0.lock().iter().find(|it| has(it, &shape)).cloned();
        eventually(&format!("a span like {shape}"), async || find().is_some()).await;
        find().unwrap()
    }
}

#[tokio::test]
async fn a_turn_is_one_trace_across_pods_which_joins_its_callers_and_holds_no_content() {
    let receiver = Receiver::default();
    let mut gateway = receiver.start(Plan::new(Shape::Cluster)).await;
    let write = calling(&[(
        "write",
        json!({"path": "private.md", "content": "private words"}),
    )]);
    let run = Run::new(
        "main",
        [write, Answer::hanging(), Answer::text("private words")],
    );
    let mut socket = Socket::connected(&gateway.any_pod().url()).await;
    let frame = json!({"type": "req", "id": "1", "method": "chat.send", "params": run.params, "traceparent": format!("00-{TRACE}-{CALLER}-01")});
    socket.send(frame.to_string()).await;
    run.request(1).await;
    let holder = gateway.take_holder(&run);
    holder.signal(Signal::SIGTERM);

    let accepted = receiver
        .span(json!({"name": "accept_message", "trace": TRACE, "parent": CALLER}))
        .await;
    let attempt = |number| json!({"name": "invoke_agent main", "trace": TRACE, "parent": accepted["id"], "claw.run.attempt": number});
    let (first, second) = (
        receiver.span(attempt(1)).await,
        receiver.span(attempt(2)).await,
    );
    assert_has!(first, {"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": "agent:main:main"});
    let tool = receiver
        .span(json!({"name": "execute_tool write", "parent": first["id"]}))
        .await;
    assert_has!(tool, {"gen_ai.tool.name": "write", "gen_ai.tool.call.id": "c0", "error.type": null});
    let call = receiver
        .span(json!({"name": "chat scripted", "parent": second["id"]}))
        .await;
    assert_has!(call, {
        "kind": 3, "gen_ai.operation.name": "chat", "gen_ai.provider.name": "custom", "gen_ai.request.model": "scripted",
        "gen_ai.usage.input_tokens": 11, "gen_ai.usage.output_tokens": 3,
    });
    let all = json!(*receiver.0.lock()).to_string();
    assert!(!all.contains("private") && !all.contains(&run.cue), "{all}");
}

#[tokio::test]
async fn an_http_call_joins_its_callers_trace_and_a_failure_is_named() {
    let receiver = Receiver::default();
    let gateway = receiver.start(Plan::new(Shape::Single)).await;
    let script = model::Script::new([Answer::failure(400, "private words")]);
    let request = reqwest::Client::builder()
        .no_proxy()
        .build()
        .unwrap()
        .post(format!(
            "http://{}/v1/chat/completions",
            gateway.pods[0].address()
        ))
        .bearer_auth("ann")
        .header("traceparent", format!("00-{TRACE}-{CALLER}-01"))
        .json(&json!({"model": "openclaw", "messages": [{"role": "user", "content": script.cue}]}));
    assert_eq!(request.send().await.unwrap().status(), 400);
    receiver
        .span(json!({"name": "chat scripted", "trace": TRACE, "error.type": "unknown"}))
        .await;

    let [ann] = gateway.clients_with(["ann"]).await;
    let run = ann.turn("main", "hello").await;
    let own = receiver
        .span(json!({"name": "accept_message", "claw.run.id": run.id, "parent": ""}))
        .await;
    gateway.pods[0].prints(own["trace"].as_str().unwrap()).await;
    assert!(!json!(*receiver.0.lock()).to_string().contains("private"));
}

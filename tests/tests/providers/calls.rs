//! Tool calls that are malformed or repeated.

use super::*;

fn last_result(request: &Value) -> String {
    text_of(items(&request["messages"]).last().unwrap())
}

/// One call, streamed as fragments of a name and arguments.
fn fragments(parts: &[(Option<&str>, &str)]) -> Answer {
    let answer = parts.iter().fold(Answer::stream(), |answer, (name, arguments)| {
        let call = json!({"index": 0, "id": name.map(|_| "call_1"), "function": {"name": name, "arguments": arguments}});
        answer.raw(&format!("data: {}\n\n", json!({"choices": [{"delta": {"tool_calls": [call]}}]})))
    });
    answer.finish()
}

#[tokio::test]
async fn what_is_unambiguous_is_repaired_and_the_model_is_told_of_the_rest() {
    let office = Office::with(listing("openai-completions", &["m"])).await;
    let result_of = async |answer| {
        let requests = office
            .play(Run::new(&new_session(), [answer, Answer::text("ok")]))
            .await;
        assert_eq!(items(&requests[1]["messages"]).len(), 4, "one call");
        last_result(&requests[1])
    };
    let (read, whole) = (Some("read"), r#"{"path":"note.txt"}"#);
    for parts in [
        [(read, "{}"), (None, whole)],
        [(read, "{}"), (read, whole)],
        [(read, whole), (None, whole)],
        [(read, whole), (None, "{}")],
    ] {
        assert_eq!(result_of(fragments(&parts)).await, NOTE, "{parts:?}");
    }
    for arguments in [
        r#""{\"path\":\"note.txt\"}""#,
        "```json\n{\"path\":\"note.txt\"}\n```",
        "{path: 'note.txt',}",
        r#"[{"path":"note.txt"}]"#,
        r#"{"path":"note.txt"}}<|call|>"#,
        r#"{"arguments":{"path":"note.txt"}}"#,
        r#"{"Path":"note.txt","offset":"1","limit":null}"#,
    ] {
        assert_eq!(
            result_of(fragments(&[(read, arguments)])).await,
            NOTE,
            "{arguments}"
        );
    }
    for name in [
        "Read",
        " read\n",
        "functions.read",
        "read<|channel|>commentary",
    ] {
        assert_eq!(
            result_of(fragments(&[(Some(name), whole)])).await,
            NOTE,
            "{name}"
        );
    }
    for arguments in [
        r#"{"path":"note.txt""#,
        r#"{"path":"a.txt"}{"path":"note.txt"}"#,
        r#"{"path":"no\te\.txt"}"#,
    ] {
        let result = result_of(fragments(&[(read, arguments)])).await;
        assert!(result.contains("nothing was done"), "{arguments}: {result}");
    }
}

#[tokio::test]
async fn a_model_that_repeats_itself_is_told_and_then_stopped() {
    let office = Office::with(listing("openai-completions", &["m"])).await;
    let call = |name, arguments: &str| Answer::stream().call("call_1", name, arguments).finish();
    let same = [
        call("read", r#"{"path":"note.txt","limit":1}"#),
        call("read", r#"{"limit": 1, "path": "note.txt"}"#),
    ];
    // The second one's result is never the same twice.
    let cycle = [call("read", "{"), call("session_status", "{}")];
    for answers in [same, cycle] {
        let run = office
            .start(Run::new(
                &new_session(),
                answers.into_iter().cycle().take(60),
            ))
            .await;
        let ending = office.ending(&run.id).await;
        assert!(
            holds(&ending["errorMessage"], "repeated the same tool call"),
            "{ending}"
        );
        let requests = run.requests();
        let is_told = |at: usize| last_result(&requests[at].body).contains("You are repeating");
        assert!(
            requests.len() <= 30 && !is_told(2) && is_told(6),
            "{}",
            requests.len()
        );
    }

    let different = (0..50).flat_map(|n| {
        [
            call("read", &json!({"path": format!("{n}.txt")}).to_string()),
            call("session_status", "{}"),
        ]
    });
    let requests = office
        .play(Run::new(
            &new_session(),
            different.chain([Answer::text("ok")]),
        ))
        .await;
    assert!(requests.len() == 101 && !holds(&requests[100], "You are repeating"));
}

//! What each release stores, as the other reads it.

use super::*;

/// A session with one of everything that is stored, and what its writer could read of it.
struct Sample {
    key: String,
    first_run: Run,
    contents: Value,
    writer: Release,
}

impl Sample {
    async fn write(client: &Client, writer: Release) -> Self {
        let key = new_session();
        client.turn(&key, "before the reset").await;
        client.call("sessions.reset", json!({"key": key})).await;
        let call = Answer::stream().call("call", "missing", "{}").finish();
        let mut files = image();
        files[0]["content"] = BASE64_STANDARD.encode(format!("GIF89a {key}")).into();
        let first_run = Run::new(&key, [call, Answer::text("seen")]).with("attachments", files);
        let first_run = client.start(first_run).await;
        client.ends(&first_run, "final", "seen").await;
        client.turn(&key, "on another branch").await;
        let asked = client.idle(&key).await["messages"][5].take();
        client
            .call(
                "sessions.rewind",
                json!({"sessionKey": key, "entryId": id_of(&asked)}),
            )
            .await;
        client.seed(&key, &["a note"]).await;
        let aborted = client.hang(&key).await;
        client.abort(&aborted).await;
        client.ends(&aborted, "aborted", "partial").await;
        let patch = json!({"key": key, "label": unique("label"), "pinned": true});
        client.call("sessions.patch", patch).await;
        let contents = Self::read(client, &key).await;
        Self {
            key,
            first_run,
            contents,
            writer,
        }
    }

    /// Only the fields that every release has.
    async fn read(client: &Client, key: &str) -> Value {
        let pick = |item: &Value, fields: &[&str]| {
            Value::from_iter(fields.iter().map(|&it| (it, item[it].clone())))
        };
        let history = client.idle(key).await;
        let messages = items(&history["messages"]).iter();
        let messages = messages.map(|it| {
            json!([
                id_of(it),
                pick(it, &["role", "content", "timestamp", "stopReason"])
            ])
        });
        let file = json!({"attachmentId": history["messages"][1]["__openclaw"]["media"][0]["id"]});
        let file = client.call("chat.attachment.get", file).await;
        let branches = client
            .call("sessions.branches.list", json!({"sessionKey": key}))
            .await;
        let branches = items(&branches["branches"]).iter();
        let branches =
            branches.map(|it| pick(it, &["leafEntryId", "headline", "active", "messageCount"]));
        let listed = client.call("sessions.list", json!({})).await;
        let session = items(&listed["sessions"])
            .iter()
            .find(|it| it["key"] == key);
        json!({
            "messages": Vec::from_iter(messages),
            "file": pick(&file, &["mimeType", "content"]),
            "branches": Vec::from_iter(branches),
            "session": pick(session.expect("it is listed"), &["sessionId", "label", "pinned", "totalTokens"]),
        })
    }

    /// Checks that all of it is there, and adds a turn.
    async fn check_and_continue(&mut self, client: &Client, reader: Release) {
        let (mut found, file) = (
            Self::read(client, &self.key).await,
            self.contents["file"].clone(),
        );
        if let (New, Old) = (self.writer, reader) {
            // The old release does not find a newer one's file, which is there again after the next upgrade.
            assert_eq!(found["file"], json!({"mimeType": null, "content": null}));
            found["file"] = file.clone();
        }
        assert_eq!(found, self.contents);
        assert_has!(client.send(&self.first_run).await, {"status": "ok"});
        let next = client.turn(&self.key, "continued").await;
        let prompt = texts(&next.request(0).await.body).concat();
        assert!(
            prompt.contains(&self.first_run.cue) && prompt.contains("a note"),
            "{prompt}"
        );
        assert!(
            !prompt.contains("before the reset") && !prompt.contains("on another branch"),
            "{prompt}"
        );
        self.contents = Self::read(client, &self.key).await;
        self.contents["file"] = file;
    }
}

/// Through each pod, continues every sample and writes one more.
async fn use_every_pod(gateway: &Deployment, samples: &mut Vec<Sample>) {
    for pod in &gateway.pods {
        let client = pod.connect().await;
        let release = if Old.runs_on(&pod.name) { Old } else { New };
        for sample in samples.iter_mut() {
            sample.check_and_continue(&client, release).await;
        }
        samples.push(Sample::write(&client, release).await);
        let listed = client.call("sessions.list", json!({})).await;
        assert_has!(listed, {"totalCount": samples.len()});
    }
}

#[tokio::test]
#[ignore = "needs the program in CLAW_TEST_RELEASED_BINARY; `tests/run releases` builds it"]
async fn a_rollout_and_a_rollback_keep_everything() {
    let mut gateway = start(Plan::new(Shape::Cluster), &[Old, Old]).await;
    let mut samples = Vec::new();
    use_every_pod(&gateway, &mut samples).await;
    for (from, to) in BOTH_WAYS {
        for _ in 0..2 {
            to.add_pod(&mut gateway).await;
            from.drain_pod(&mut gateway).await;
            use_every_pod(&gateway, &mut samples).await;
        }
    }
    New.add_pod(&mut gateway).await;
    use_every_pod(&gateway, &mut samples).await;
}

//! Each test runs on SQLite and on Postgres.

mod late_lock;

use std::sync::Arc;

use futures_util::future::join_all;

use super::*;
use crate::transcript::{Body, Content, MAX_MESSAGE_BYTES};

macro_rules! on_both_databases {
    ($($test:ident),+ $(,)?) => {
        mod sqlite {
            $(#[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                let directory = tempfile::tempdir().unwrap();
                super::$test(super::Store::open_sqlite(directory.path()).await.unwrap().into()).await;
            })+
        }
        mod postgres {
            $(#[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                let database = claw_tests::postgres::fresh_database().await;
                super::$test(super::Store::open_postgres(database.url()).await.unwrap().into()).await;
            })+
        }
    };
}

on_both_databases!(
    racing_writers_lose_no_entry,
    an_uncommitted_session_does_not_exist,
    an_append_can_be_repeated_and_keeps_nul,
    tenants_share_no_session_run_or_attachment,
    the_schema_refuses_a_second_turn_and_a_reused_key,
    a_reassigned_run_fences_out_its_holder,
    the_change_log_replays_commits_in_order,
    a_large_entry_is_paged_from_its_preview,
    context_stops_at_its_budget,
    a_remembered_context_follows_every_change_of_path,
    a_claim_brings_the_context_up_to_date_with_other_pods,
    branches_are_kept_switched_and_copied,
    lists_count_search_and_forget,
    drafts_join_up_and_the_newest_wins,
);

fn key(name: &str) -> SessionKey {
    SessionKey::new(Tenant::default(), &format!("agent:main:{name}"))
}

fn note(text: &str) -> Body {
    Body::new(Content::System {
        text: text.to_owned(),
    })
}

fn new_run(run_id: &str) -> NewRun {
    NewRun {
        run_id: run_id.to_owned(),
        kind: RunKind::Turn,
        owner: "owner".to_owned(),
        request_hash: String::new(),
        entry_id: format!("{run_id}-input"),
        options: RunOptions::default(),
    }
}

/// Appends one entry for each text, with that text as its id.
async fn append(store: &Store, key: &SessionKey, texts: &[&str]) -> Session {
    let mut locked = store.lock_or_create(key).await.unwrap();
    for text in texts {
        locked.append(text, note(text)).await.unwrap();
    }
    locked.commit().await.unwrap().session
}

async fn start(store: &Store, key: &SessionKey, run_id: &str) -> Assignment {
    let mut locked = store.lock_or_create(key).await.unwrap();
    let assignment = locked
        .start_new(new_run(run_id), Some("pod".to_owned()))
        .await
        .unwrap();
    locked.commit().await.unwrap();
    assignment
}

async fn path(store: &Store, key: &SessionKey) -> Vec<String> {
    let session = store.session(key).await.unwrap().unwrap();
    let rows = store.shown_rows(&session, 1..=session.depth).await.unwrap();
    rows.iter()
        .rev()
        .map(|row| row.placed().unwrap().shown.text.clone())
        .collect()
}

async fn racing_writers_lose_no_entry(store: Arc<Store>) {
    let mut texts: Vec<_> = (0..16).map(|index| format!("{index:02}")).collect();
    join_all(
        texts
            .iter()
            .map(async |text| append(&store, &key("race"), &[text]).await),
    )
    .await;
    let mut stored = path(&store, &key("race")).await;
    stored.sort();
    texts.sort();
    assert_eq!(stored, texts);
    assert_eq!(
        store
            .list_sessions(&Tenant::default(), &SessionFilter::default(), 10, 0)
            .await
            .unwrap()
            .1,
        1
    );
}

async fn an_uncommitted_session_does_not_exist(store: Arc<Store>) {
    let mut locked = store.lock_or_create(&key("half")).await.unwrap();
    locked.append("lost", note("lost")).await.unwrap();
    drop(locked);
    assert!(store.lock(&key("half")).await.unwrap().is_none());
}

async fn an_append_can_be_repeated_and_keeps_nul(store: Arc<Store>) {
    for expect_new in [true, false] {
        let mut locked = store.lock_or_create(&key("again")).await.unwrap();
        assert_eq!(
            locked.append_if_missing("id", note("a\0b")).await.unwrap(),
            expect_new
        );
        locked.commit().await.unwrap();
    }
    assert_eq!(path(&store, &key("again")).await, ["a\0b"]);
}

async fn tenants_share_no_session_run_or_attachment(store: Arc<Store>) {
    let (ours, other) = (key("main"), Tenant::new("other"));
    let theirs = SessionKey::new(other.clone(), ours.as_str());
    start(&store, &ours, "run").await;
    let mut locked = store.lock(&ours).await.unwrap().unwrap();
    locked
        .attach("entry", "file", "text/plain", &[0, 255])
        .await
        .unwrap();
    locked.commit().await.unwrap();

    assert_eq!(
        store.attachment(&ours.tenant, "file").await.unwrap(),
        Some(("text/plain".into(), vec![0, 255]))
    );
    assert_eq!(
        store.sessions_running(&ours.tenant, "run").await.unwrap(),
        std::slice::from_ref(&ours)
    );
    assert!(store.session(&theirs).await.unwrap().is_none());
    assert!(store.attachment(&other, "file").await.unwrap().is_none());
    assert!(
        store
            .sessions_running(&other, "run")
            .await
            .unwrap()
            .is_empty()
    );
    assert!(
        store
            .heads(&[other.stable_hash()], &[theirs.stable_hash()], 0)
            .await
            .unwrap()
            .is_empty()
    );
    assert_eq!(
        store
            .list_sessions(&other, &SessionFilter::default(), 10, 0)
            .await
            .unwrap()
            .1,
        0
    );
}

async fn the_schema_refuses_a_second_turn_and_a_reused_key(store: Arc<Store>) {
    start(&store, &key("one"), "first").await;
    let mut locked = store.lock(&key("one")).await.unwrap().unwrap();
    assert!(locked.start_new(new_run("second"), None).await.is_err());
    drop(locked);
    let mut locked = store.lock(&key("one")).await.unwrap().unwrap();
    assert!(
        locked
            .enqueue(new_run("first"), &note("again"))
            .await
            .is_err()
    );
    drop(locked);
    start(&store, &key("two"), "first").await;
}

async fn a_reassigned_run_fences_out_its_holder(store: Arc<Store>) {
    let first = start(&store, &key("fence"), "run").await;
    assert_eq!(store.orphaned_runs("heir", 0).await.unwrap().len(), 1);
    let mut locked = store.lock(&key("fence")).await.unwrap().unwrap();
    locked
        .enqueue(new_run("next"), &note("waiting"))
        .await
        .unwrap();
    locked.changed("send");
    locked
        .reassign(first.run, Some("heir".to_owned()), true)
        .await
        .unwrap();
    let second = locked.commit().await.unwrap().assigned.remove(0);

    assert!(store.runs_held_by("pod").await.unwrap().is_empty());
    assert_eq!(store.runs_held_by("heir").await.unwrap()[0].queued, 1);
    let locked = store.lock(&key("fence")).await.unwrap().unwrap();
    assert!(locked.held(&first).is_none());
    assert_eq!(locked.held(&second).unwrap().resumes, 1);
}

async fn the_change_log_replays_commits_in_order(store: Arc<Store>) {
    for text in ["a", "b", "c"] {
        append(&store, &key("log"), &[text]).await;
    }
    let head = store
        .heads(&[], &[key("log").stable_hash()], 0)
        .await
        .unwrap()
        .remove(0);
    assert_eq!((head.position, &head.key), (3, &key("log")));
    let changes = store
        .changes(&head.key, head.session_row, 1, 0)
        .await
        .unwrap();
    assert_eq!(
        Vec::from_iter(changes.iter().map(|change| change.entries[0].id.as_str())),
        ["b", "c"]
    );
    store.prune().await.unwrap();
    assert_eq!(
        store
            .heads(&[head.key.tenant.stable_hash()], &[], head.at)
            .await
            .unwrap()
            .len(),
        1
    );
    assert!(
        store
            .heads(&[head.key.tenant.stable_hash()], &[], head.at + 1)
            .await
            .unwrap()
            .is_empty()
    );
}

async fn a_large_entry_is_paged_from_its_preview(store: Arc<Store>) {
    let body = note(&"x".repeat(4 * MAX_MESSAGE_BYTES));
    let mut locked = store.lock_or_create(&key("large")).await.unwrap();
    locked.append("large", body.clone()).await.unwrap();
    let session = locked.commit().await.unwrap().session;
    assert_eq!(
        path(&store, &key("large")).await[0].len(),
        MAX_MESSAGE_BYTES + 1
    );
    assert_eq!(
        store
            .entry(&session, "large")
            .await
            .unwrap()
            .unwrap()
            .entry
            .body,
        body
    );
}

async fn context_stops_at_its_budget(store: Arc<Store>) {
    let session = append(&store, &key("context"), &["a", "b", "c"]).await;
    let size = to_json(&note("a")).len();
    for (budget, expected, overflows) in [
        (1, "c", true),
        (size + 1, "bc", true),
        (usize::MAX, "abc", false),
    ] {
        let context = store.context(session.clone(), budget).await.unwrap();
        assert_eq!(
            String::from_iter(context.entries.iter().map(|entry| &*entry.id)),
            expected
        );
        assert_eq!(context.overflows, overflows);
    }
}

async fn a_remembered_context_follows_every_change_of_path(store: Arc<Store>) {
    let key = key("remembered");
    let context = async |budget| {
        let session = store.session(&key).await.unwrap().unwrap();
        let context = store.context(session, budget).await.unwrap();
        String::from_iter(context.entries.iter().map(|entry| &*entry.id))
    };
    let move_to = async |leaf: &str| {
        let mut locked = store.lock(&key).await.unwrap().unwrap();
        locked.move_leaf(Some(leaf)).await.unwrap();
        locked.changed("rewind");
        locked.commit().await.unwrap();
    };
    append(&store, &key, &["a", "b"]).await;
    assert_eq!(context(usize::MAX).await, "ab");
    append(&store, &key, &["c", "d"]).await;
    assert_eq!(context(usize::MAX).await, "abcd");
    assert_eq!(context(usize::MAX).await, "abcd");
    assert_eq!(context(1).await, "d");
    assert_eq!(context(usize::MAX).await, "abcd");

    move_to("b").await;
    append(&store, &key, &["x", "y", "z"]).await;
    assert_eq!(context(usize::MAX).await, "abxyz");
    move_to("d").await;
    assert_eq!(context(usize::MAX).await, "abcd");

    let mut locked = store.lock(&key).await.unwrap().unwrap();
    locked.append("R", Body::new(Content::Reset)).await.unwrap();
    locked.commit().await.unwrap();
    assert_eq!(context(usize::MAX).await, "R");
}

async fn a_claim_brings_the_context_up_to_date_with_other_pods(store: Arc<Store>) {
    let key = key("claimed");
    let context = async || {
        let (session, _) = store.claim(&key).await.unwrap().unwrap();
        let context = store.context(session, usize::MAX).await.unwrap();
        Vec::from_iter(context.entries.iter().map(|it| (it.depth, it.id.clone())))
    };
    let (mut expected, large) = (Vec::new(), "x".repeat(20_000));
    let commits: [&[(&str, &str)]; 5] = [
        &[("a", "first")],
        &[("b", "the next")],
        &[("c", "two"), ("d", "at once")],
        &[("e", &large)],
        &[],
    ];
    for entries in commits {
        let mut locked = store.lock_or_create(&key).await.unwrap();
        for (id, text) in entries {
            locked.append(id, note(text)).await.unwrap();
            expected.push((locked.session.depth, id.to_string()));
        }
        // Another pod's commit leaves this one's memory as it was.
        let (row, known) = (locked.session.row, store.contexts.take(locked.session.row));
        locked.commit().await.unwrap();
        store.contexts.keep(row, known.unwrap_or_default());
        assert_eq!(context().await, expected);
    }
}

async fn branches_are_kept_switched_and_copied(store: Arc<Store>) {
    let tree = key("tree");
    let move_leaf = async |leaf| {
        let mut locked = store.lock(&tree).await.unwrap().unwrap();
        locked.move_leaf(leaf).await.unwrap();
        locked.changed("rewind");
        locked.commit().await.unwrap().session
    };
    append(&store, &tree, &["a", "b", "c"]).await;
    move_leaf(Some("a")).await;
    append(&store, &tree, &["d"]).await;
    assert_eq!(path(&store, &tree).await, ["a", "d"]);
    move_leaf(None).await;
    assert!(path(&store, &tree).await.is_empty());
    let session = move_leaf(Some("c")).await;
    assert_eq!(path(&store, &tree).await, ["a", "b", "c"]);
    assert_eq!(
        Vec::from_iter(
            store
                .branch_ends(&session)
                .await
                .unwrap()
                .into_iter()
                .map(|end| end.id)
        ),
        ["c", "d"]
    );

    let mut copy = store.lock_or_create(&key("copy")).await.unwrap();
    copy.copy_path(&session, Some("d")).await.unwrap();
    copy.changed("fork");
    copy.commit().await.unwrap();
    assert_eq!(path(&store, &key("copy")).await, ["a", "d"]);
}

async fn lists_count_search_and_forget(store: Arc<Store>) {
    let label = async |name: &str, label: &str, archived: bool| {
        let mut locked = store.lock_or_create(&key(name)).await.unwrap();
        (locked.session.label, locked.session.archived) = (Some(label.to_owned()), archived);
        locked.changed("patch");
        locked.commit().await.map(drop)
    };
    let count = async |filter: SessionFilter| {
        let (sessions, total) = store
            .list_sessions(&Tenant::default(), &filter, 10, 0)
            .await
            .unwrap();
        assert_eq!(sessions.len() as i64, total);
        total
    };
    let search = |text: &str| SessionFilter {
        search: Some(text.to_owned()),
        ..SessionFilter::default()
    };
    label("a", "ÄPFEL 100%", false).await.unwrap();
    label("b", "Birnen", true).await.unwrap();
    assert!(matches!(
        label("c", "Birnen", false).await,
        Err(StoreError::LabelTaken)
    ));
    assert_eq!(
        (
            count(search("äpfel")).await,
            count(search("%")).await,
            count(search("_")).await
        ),
        (1, 1, 0)
    );
    assert_eq!(
        count(SessionFilter {
            archived: Some(true),
            ..SessionFilter::default()
        })
        .await,
        1
    );
    assert_eq!(
        count(SessionFilter {
            updated_since: Some(1),
            ..SessionFilter::default()
        })
        .await,
        2
    );

    let mut locked = store.lock(&key("b")).await.unwrap().unwrap();
    locked.delete().await.unwrap();
    locked.commit().await.unwrap();
    assert_eq!(
        count(SessionFilter {
            archived: Some(true),
            ..SessionFilter::default()
        })
        .await,
        0
    );
    assert_eq!(count(SessionFilter::default()).await, 1);
}

async fn drafts_join_up_and_the_newest_wins(store: Arc<Store>) {
    let run = start(&store, &key("draft"), "run").await.run;
    let piece = |draft: i64, start, text: &str| DraftPiece {
        run,
        draft,
        entry_id: draft.to_string(),
        start,
        text: text.into(),
    };
    store
        .save_drafts(&[piece(2, 0, "a"), piece(1, 0, "void"), piece(2, 1, "\0")])
        .await
        .unwrap();
    store.save_drafts(&[piece(2, 1, "\0é")]).await.unwrap();
    store.prune().await.unwrap();
    assert_eq!(
        store.draft(run).await.unwrap(),
        Some(("2".into(), "a\0é".into()))
    );

    let mut locked = store.lock(&key("draft")).await.unwrap().unwrap();
    locked.end_run(run, Outcome::Final.into()).await.unwrap();
    locked.commit().await.unwrap();
    store.prune().await.unwrap();
    assert_eq!(store.draft(run).await.unwrap(), None);
}
